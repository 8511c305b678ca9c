package tests

import (
	"slices"
	"strings"
)

// kind is a type of column, with values that sit at the edges of its transforms and statistics.
type kind struct {
	sql string
	// declared is its name in the lake's CREATE TABLE, if that is another.
	declared   string
	values     []string
	transforms []string
	// casts are the types that a predicate may compare it as, and tryCasts those that not every value fits.
	casts, tryCasts []string
	// functions are expressions of the column @ that cannot fail, each followed by " -> " and its type.
	functions []string
}

var (
	identity       = []string{"%s"}
	hashing        = []string{"%s", "bucket(3, %s)"}
	splitting      = []string{"%s", "bucket(3, %s)", "truncate(2, %s)", "truncate(10, %s)"}
	dateTransforms = []string{"%s", "year(%s)", "month(%s)", "day(%s)", "bucket(3, %s)"}
	timeTransforms = append([]string{"hour(%s)"}, dateTransforms...)

	// Among the instants are times that a zone skips or repeats. Apia skipped all of 2011-12-30.
	zones    = []string{"UTC", "America/Los_Angeles", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia", "Pacific/Kiritimati"}
	instants = []string{
		"1901-05-06 07:08:09", "1969-12-31 00:00:00", "1969-12-31 23:59:59.999999", "1970-01-01 00:00:00", "1970-01-01 00:00:00.000001",
		"2011-12-30 12:00:00", "2018-11-04 00:00:00", "2023-12-31 23:00:00", "2024-01-01 00:00:00", "2024-01-01 12:30:00", "2024-01-02 00:00:00",
		"2024-03-10 02:30:00", "2024-03-10 03:00:00", "2024-04-07 01:45:00", "2024-11-03 01:30:00", "2024-11-03 08:30:00+00",
	}
	nanoInstants = append([]string{"1969-12-31 23:59:59.999999999", "1970-01-01 00:00:00.000000500", "2023-12-31 23:59:59.999999501"}, instants...)
	floats       = []string{"nan", "-inf", "inf", "-0.0", "0", "1e-45", "0.1", "-0.1", "1", "1.5", "16777217", "1e30"}
	cents        = []string{"-1.28", "-0.01", "0", "0.01", "0.5", "1", "1.27", "1.28", "99.99"}
	long         = strings.Repeat("é", 16)
	highest      = strings.Repeat("\U0010ffff", 17)

	floatFunctions = []string{"-@ -> DOUBLE", "abs(@) -> DOUBLE", "floor(@) -> DOUBLE", "@ + 1 -> DOUBLE", "isnan(@) -> BOOLEAN"}
	timeFunctions  = []string{
		"year(@) -> YEAR", "date_trunc('day', @) -> TIMESTAMP", "date_trunc('month', @) -> DATE", "date_trunc('hour', @) -> TIMESTAMPTZ",
		"@ + INTERVAL 1 DAY -> TIMESTAMP", "@ - INTERVAL 1 HOUR -> TIMESTAMPTZ", "@ AT TIME ZONE 'America/Los_Angeles' -> TIMESTAMP",
	}

	kinds = []kind{
		{sql: "BOOLEAN", values: []string{"true", "false"}, transforms: identity, casts: []string{"INTEGER"}, functions: []string{"NOT @ -> BOOLEAN"}},
		{
			sql: "INTEGER", values: []string{"-2147483648", "-11", "-10", "-1", "0", "1", "2", "9", "10", "11", "2147483647"}, transforms: splitting,
			casts: []string{"BIGINT", "DOUBLE", "FLOAT", "DECIMAL(18,1)"}, tryCasts: []string{"UTINYINT", "VARCHAR", "BOOLEAN"},
			functions: []string{"@::BIGINT + 1 -> BIGINT", "1 - @::BIGINT -> BIGINT", "@::BIGINT * -2 -> BIGINT", "@ // 2 -> INTEGER", "@ % 10 -> INTEGER"},
		},
		{
			sql: "BIGINT", values: []string{"-9223372036854775808", "-1", "0", "1", "10", "9007199254740993", "9223372036854775807"}, transforms: splitting,
			casts: []string{"DOUBLE", "FLOAT", "HUGEINT"}, tryCasts: []string{"INTEGER", "DECIMAL(18,1)"}, functions: []string{"@::HUGEINT - 1 -> HUGEINT"},
		},
		{sql: "FLOAT", values: floats, transforms: identity, casts: []string{"DOUBLE"}, tryCasts: []string{"INTEGER"}, functions: floatFunctions},
		{sql: "DOUBLE", values: floats, transforms: identity, tryCasts: []string{"FLOAT", "INTEGER", "DECIMAL(18,1)"}, functions: floatFunctions},
		{
			sql: "DECIMAL(9,2)", values: cents, transforms: splitting,
			casts: []string{"DOUBLE", "FLOAT", "INTEGER", "DECIMAL(18,1)", "DECIMAL(20,3)"}, functions: []string{"round(@) -> INTEGER", "-@ -> DECIMAL(9,2)"},
		},
		{
			sql: "DATE", values: []string{"1700-02-28", "1969-11-30", "1969-12-31", "1970-01-01", "2011-12-30", "2018-11-04", "2023-12-31", "2024-01-01", "2024-01-02", "2024-03-10"},
			transforms: dateTransforms, casts: []string{"TIMESTAMP", "TIMESTAMPTZ"}, functions: append([]string{"@ + 1 -> DATE"}, timeFunctions...),
		},
		{sql: "TIME", values: []string{"00:00:00", "12:00:00.000001", "23:59:59.999999"}, transforms: hashing, functions: []string{"hour(@) -> INTEGER"}},
		{sql: "TIMESTAMP", values: instants, transforms: timeTransforms, casts: []string{"DATE", "TIMESTAMPTZ", "TIMESTAMP_NS", "TIMESTAMP_S", "TIME"}, functions: timeFunctions},
		{sql: "TIMESTAMPTZ", values: instants, transforms: timeTransforms, casts: []string{"DATE", "TIMESTAMP"}, functions: timeFunctions},
		{
			sql: "VARCHAR", transforms: splitting, tryCasts: []string{"INTEGER"},
			values: []string{
				"", " ", "1", "10", "A", "a", "a%", `a\b`, "a_", "ab", "abc", "b", "null", "é", "😀", "\uffff",
				long, long + "a", long + "z", "\ud7ff\ud7ffa", "a" + highest, highest,
			},
			functions: []string{"lower(@) -> VARCHAR", "left(@, 1) -> VARCHAR", "substr(@, 1, 2) -> VARCHAR", "@ || 'b' -> VARCHAR", "length(@) -> INTEGER", "encode(@) -> BLOB"},
		},
		{sql: "BLOB", values: []string{"", `\x00`, "a", "ab", `\x80`, `a` + strings.Repeat(`\xFF`, 17), strings.Repeat(`\xFF`, 17)}, transforms: splitting, casts: []string{"VARCHAR"}},
		{
			sql: "UUID", transforms: hashing, casts: []string{"VARCHAR"},
			values: []string{"00000000-0000-0000-0000-000000000001", "7fffffff-0000-0000-0000-000000000000", "80000000-0000-0000-0000-000000000000"},
		},
	}

	// rareKinds are left out where the writes are what is tested.
	rareKinds = []kind{
		{
			sql: "DECIMAL(38,10)", values: append([]string{"-" + strings.Repeat("9", 27), "0.0000000001", "1844674407.3709551616", strings.Repeat("9", 28)}, cents...),
			transforms: splitting, casts: []string{"DOUBLE"}, tryCasts: []string{"BIGINT", "DECIMAL(9,2)"},
		},
		{sql: "BLOB", declared: "FIXED(2)", values: []string{`\x00\x00`, "ab", `\x7F\xFF`, `\x80\x00`, `\xFF\xFF`}, transforms: hashing},
		{sql: "INTEGER[]", values: []string{"[]", "[NULL]", "[1]", "[1, 10]", "[2]"}, functions: []string{"@[1] -> INTEGER", "len(@) -> INTEGER"}},
		{sql: "MAP(INTEGER, INTEGER)", values: []string{"{}", "{1=NULL}", "{1=2}", "{2=1, 1=10}"}, functions: []string{"@[1] -> INTEGER"}},
	}
	version3Kinds = []kind{
		{sql: "TIMESTAMP_NS", values: nanoInstants, transforms: timeTransforms, casts: []string{"DATE", "TIMESTAMP", "TIMESTAMPTZ"}, functions: timeFunctions[:3]},
		{sql: "TIMESTAMPTZ_NS", values: nanoInstants, transforms: timeTransforms, casts: []string{"TIMESTAMPTZ"}},
	}

	// otherKinds only occur as the result of a cast, a function or a widening.
	otherKinds = []kind{
		{sql: "HUGEINT", values: []string{"-1", "10", "9223372036854775808"}},
		{sql: "UTINYINT", values: []string{"0", "10", "255"}},
		{sql: "DECIMAL(18,1)", values: []string{"-10.5", "0.0", "0.5", "1.3", "10.0"}},
		{sql: "DECIMAL(20,2)", values: append([]string{"100000000000000000"}, cents...), transforms: splitting, casts: []string{"DOUBLE", "BIGINT"}},
		{sql: "DECIMAL(20,3)", values: []string{"-0.005", "0.010", "1.275", "1.281"}},
		{sql: "TIMESTAMP_S", values: instants},
	}
	years    = kind{sql: "BIGINT", values: []string{"1969", "1970", "2011", "2023", "2024"}}
	allKinds = slices.Concat(kinds, rareKinds, version3Kinds, otherKinds)
)

func kindOf(typeName string) kind {
	if typeName == "YEAR" {
		return years
	}
	return allKinds[slices.IndexFunc(allKinds, func(k kind) bool { return k.sql == typeName })]
}
