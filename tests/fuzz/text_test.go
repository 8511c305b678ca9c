package fuzz

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/parquet/footer"
	"github.com/flightlake/flightlake/internal/sql/joins"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scd"
)

func connect(f *testing.F) *duckdb.Conn {
	db, err := duckdb.Open(duckdb.Config{Threads: 1, MemoryLimit: 256 << 20})
	require.NoError(f, err)
	f.Cleanup(db.Close)
	conn, err := db.Connect()
	require.NoError(f, err)
	f.Cleanup(conn.Close)
	return conn
}

// refused reports whether there is an error, which must blame the input and not the server.
func refused(t *testing.T, err error) bool {
	t.Helper()
	if err != nil {
		require.NotEmpty(t, fault.KindOf(err), "%v", err)
	}
	return err != nil
}

// scriptStatements returns the longest statement of the SQL scripts for each two words that one starts with.
func scriptStatements(f *testing.F) map[string]string {
	paths, err := filepath.Glob("../scripts/*.txt")
	require.NoError(f, err)
	statements, line := map[string]string{}, regexp.MustCompile(`(?m)^([A-Z]+ [A-Z]*).{0,300};$`)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(f, err)
		for _, match := range line.FindAllStringSubmatch(string(data), -1) {
			if len(match[0]) > len(statements[match[1]]) {
				statements[match[1]] = strings.ReplaceAll(match[0], "$MODE", "'k' = 'v'")
			}
		}
	}
	require.NotEmpty(f, statements)
	return statements
}

func FuzzStatements(f *testing.F) {
	for _, statement := range scriptStatements(f) {
		f.Add(statement)
	}
	f.Add("SELECT $#0")
	f.Add("SELECT 0$ ")
	conn := connect(f)
	f.Fuzz(func(t *testing.T, sql string) {
		statements, err := syntax.Parse(conn, sql)
		refused(t, err)
		for _, statement := range statements { // A ticket carries this text, and it is parsed again.
			again, err := syntax.Parse(conn, statement.SQL)
			require.NoError(t, err)
			require.Len(t, again, 1)
			require.IsType(t, statement.Node, again[0].Node)
			require.Equal(t, statement.Params, again[0].Params)
		}
	})
}

func FuzzQueryTrees(f *testing.F) {
	f.Add(`WITH c AS (FROM db."t$files") SELECT db.t.x, 'é' FROM db.t AT (VERSION => 1) JOIN c USING (k) WHERE x IN (FROM u)`)
	f.Add(`FROM read_csv(['a', 'b'], header = true) r, input() i, LATERAL (SELECT i.x) PIVOT (sum(x) FOR y IN (1, 2))`)
	f.Add(`DESCRIBE FROM 'a.csv' /* c */ UNION ALL BY NAME FROM a: lake.main.t TABLESAMPLE 1%`)
	conn := connect(f)
	f.Fuzz(func(t *testing.T, sql string) {
		statements, _ := syntax.Parse(conn, sql) // Only what passes gets any further.
		for _, statement := range statements {
			tree, err := syntax.ParseQuery(t.Context(), conn, statement.SQL)
			if refused(t, err) {
				continue
			}
			for _, table := range tree.Tables {
				require.True(t, 0 <= table.Start && table.Start < table.End && table.End <= len(statement.SQL), "%+v", table)
			}
		}
	})
}

func FuzzNamesAndConditions(f *testing.F) {
	for _, text := range []string{`db."my ""t"""`, "a.b.c", "id = 1) OR (true", "x IN ('a', $$b$$) -- c", "", "$", "$ "} {
		f.Add(text)
	}
	conn := connect(f)
	f.Fuzz(func(t *testing.T, text string) {
		if name, err := syntax.ParseName(conn, text); !refused(t, err) {
			var quoted []string
			for _, part := range name {
				quoted = append(quoted, quote.Name(part))
			}
			again, err := syntax.ParseName(conn, strings.Join(quoted, "."))
			require.NoError(t, err)
			require.Equal(t, name, again)
		}
		if condition, err := syntax.ParseCondition(conn, text); !refused(t, err) {
			tokens, err := conn.Tokenize("(" + string(condition) + ")")
			require.NoError(t, err)
			depth := 0
			for i, token := range tokens {
				depth += map[string]int{"(": 1, ")": -1}[token.Text]
				require.Equal(t, i == len(tokens)-1, depth == 0, "the condition leaves its parentheses")
			}
		}
	})
}

func FuzzJoins(f *testing.F) {
	f.Add(`(a % db."b".id(x) %% ~c) / (a, (max(x)) -> m) | (m > 1)`)
	f.Add(`(a + a.alias(b).on(x -> id, (a.x < 1)) - c & d).select(a -> '', x) -- e`)
	f.Add(`a | (x IN (')', E'\')', $q$)$q$) /* ) /* ( */ */ OR ")")`)
	conn := connect(f)
	table := joins.Table{SQL: "t", Columns: []types.Column{{Name: "id"}, {Name: "a_id"}, {Name: "x"}}}
	f.Fuzz(func(t *testing.T, text string) {
		sql, err := joins.Compile(text, func([]string) (joins.Table, error) { return table, nil })
		if refused(t, err) {
			return
		}
		tokens, err := conn.Tokenize("(" + sql + ")")
		if refused(t, err) {
			return
		}
		depth := 0
		for i, token := range tokens {
			depth += map[string]int{"(": 1, ")": -1}[token.Text]
			require.Equal(t, i == len(tokens)-1, depth == 0, "a predicate leaves its parentheses in %s", sql)
		}
	})
}

func FuzzOptions(f *testing.F) {
	var names []string
	for field := range reflect.TypeFor[scd.Options]().Fields() {
		names = append(names, field.Tag.Get("option"))
	}
	for i := range names {
		f.Add(uint8(i), []string{`["a", 1]`, `{"price": 0.5}`, "a, b", "true", "0.1"}[i%5])
	}
	f.Fuzz(func(t *testing.T, option uint8, text string) {
		name, options := names[int(option)%len(names)], scd.Options{Apply: scd.Changes, As: scd.SCD2}
		if err := options.Set(name, text); refused(t, err) {
			require.ErrorContains(t, err, name)
		} else {
			refused(t, options.Validate())
		}
		if mode, err := footer.ParseMode(text); !refused(t, err) {
			require.GreaterOrEqual(t, mode.Truncate, 0)
		}
	})
}

func FuzzTypeNames(f *testing.F) {
	for _, text := range []string{"INT[]", `STRUCT("a ""b" DECIMAL(38, 2), m MAP(TEXT, UUID[3]))`, "ENUM('a', 'b')", "UNION(a INT, b TIMETZ)"} {
		f.Add(text)
	}
	conn := connect(f)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := syntax.Parse(conn, "SELECT NULL::"+text); err != nil { // A type comes as part of a statement.
			return
		}
		if parsed, err := conn.ParseType(text); !refused(t, err) {
			require.NotEmpty(t, parsed.Text)
		}
	})
}

var primitives = []iceberg.Type{
	iceberg.BooleanType{}, iceberg.Int32Type{}, iceberg.Int64Type{}, iceberg.Float32Type{}, iceberg.Float64Type{}, iceberg.DecimalTypeOf(38, 3),
	iceberg.DateType{}, iceberg.TimeType{}, iceberg.TimestampType{}, iceberg.TimestampTzType{}, iceberg.TimestampNsType{},
	iceberg.StringType{}, iceberg.UUIDType{}, iceberg.BinaryType{}, iceberg.FixedTypeOf(4),
}

// The same bytes serve as a partition value's text, as a bound in a manifest, and as a default in JSON.
func FuzzLiterals(f *testing.F) {
	for i := range primitives {
		f.Add(uint8(i), []byte("1234"))
		f.Add(uint8(i), []byte(`"2025-01-02T03:04:05"`))
	}
	f.Fuzz(func(t *testing.T, kind uint8, data []byte) {
		to := primitives[int(kind)%len(primitives)]
		if literal, err := types.ParsePortable(string(data), to); err == nil {
			require.NotEmpty(t, types.Constant(literal, to))
			if stored := types.ToStored(literal); stored != nil {
				require.Equal(t, literal, types.FromStored(stored, to))
			}
		}
		require.NotEmpty(t, types.Constant(types.FromBound(data, to), to))
		var value any
		if json.Unmarshal(data, &value) == nil {
			if sql, err := types.Default(value, to); err == nil {
				require.NotEmpty(t, sql)
			}
			require.True(t, json.Valid(types.ProtectDefaults(data)))
		}
	})
}

func FuzzColumnPaths(f *testing.F) {
	f.Add("a.B")
	f.Add("é.a'.x")
	inner := &iceberg.StructType{FieldList: []iceberg.NestedField{{ID: 3, Name: "b", Type: iceberg.Int32Type{}}, {ID: 4, Name: "a'", Type: iceberg.DateType{}}}}
	fields := []iceberg.NestedField{{ID: 1, Name: "a", Type: inner}, {ID: 2, Name: "É", Type: iceberg.StringType{}}}
	f.Fuzz(func(t *testing.T, text string) {
		if path, err := types.FindPath(fields, strings.Split(text, ".")); !refused(t, err) {
			require.True(t, strings.EqualFold(text, path.String()))
			require.Equal(t, path, types.PathTo(fields, path.Field().ID))
		}
		require.Regexp(t, `^[A-Za-z_]\w*$`, types.PlainName(text))
	})
}
