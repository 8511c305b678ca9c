package tabular_test

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/render"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/client/tabular"
)

// read returns a line with the columns and their types, and then one for each row.
func read(t *testing.T, content string, options tabular.Options) (lines []string, notes string, err error) {
	files, err := tabular.Open(t.Context(), nil, strings.NewReader(content), options, &tabular.Meter{})
	if err != nil {
		return nil, "", err
	}
	defer func() { require.NoError(t, files.Close()) }()
	err = files.Read(t.Context(), func(rows *tabular.Rows) error {
		var cells []string
		for _, field := range rows.Schema().Fields() {
			cells = append(cells, field.Name+" "+render.TypeName(field.Type))
		}
		lines = []string{strings.Join(cells, "|")}
		for rows.Next() {
			for row := range int(rows.RecordBatch().NumRows()) {
				for i, column := range rows.RecordBatch().Columns() {
					cells[i] = "∅"
					if !render.IsNull(column, row) {
						cells[i] = render.Text(column, row)
					}
				}
				lines = append(lines, strings.Join(cells, "|"))
			}
		}
		return rows.Err()
	})
	return lines, strings.Join(files.Notes(), "\n"), err
}

func TestFilesAsPeopleSaveThemGiveTheSameTable(t *testing.T) {
	const clean = "zip,full_name,price,born\n007,Zoë,1234.5,2025-01-31\n010,\"Doe, J\",0.25,2025-02-01\n"
	want := []string{"zip varchar|full_name varchar|price double|born date", "007|Zoë|1234.5|2025-01-31", "010|Doe, J|0.25|2025-02-01"}
	utf16 := "\xff\xfe"
	for _, r := range clean {
		utf16 += string([]byte{byte(r), byte(r >> 8)})
	}
	replaced := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, content := range map[string]string{
		"clean":            clean,
		"BOM":              "\ufeff" + clean,
		"UTF-16":           utf16,
		"Windows-1252":     replaced("ë", "\xeb", "\n", "\r\n"),
		"old Mac":          replaced("\n", "\r"),
		"no last line end": strings.TrimSpace(clean),
		"tabs":             replaced(`"Doe, J"`, "Doe, J", ",", "\t"),
		"bars":             replaced(", ", ", ", ",", "|"),
		"German":           "zip;full_name;price;born\n007;Zoë;1.234,50;31.01.2025\n010;Doe, J;0,25;01.02.2025\n",
		"American":         replaced("1234.5", `"1,234.50"`, "2025-01-31", "1/31/2025", "2025-02-01", "2/1/2025"),
		"named months":     replaced("2025-01-31", "31 Jan 2025", "2025-02-01", `"February 1, 2025"`),
		"weekdays":         replaced("2025-01-31", `"Fri, 31 Jan 2025"`, "2025-02-01", `"Saturday, February 1, 2025"`),
		"titles":           "Customers\nExported today,,,\n\n" + clean,
		"comments":         "# source: \"x, y\n\n# a, b, c, d\n#a;b;c;d;e\n" + clean,
		"blank rows":       replaced("\n0", "\n\n,,,\n0") + "\n\n",
		"header spelling":  replaced("zip,full_name,price", " ZIP ,Full Name,Price"),
		"stated separator": "sep=,\n" + clean,
		"joined":           replaced("\n010", "\nzip,full_name,price,born\n010"),
		"last separator":   replaced("\n", ",\n"),
		"JSON Lines": `{"zip": "007", "full_name": "Zo\u00eb", "price": 1234.5, "born": "2025-01-31"}` + "\n\n" +
			`{"born": "2025-02-01", "zip": "010", "full_name": "Doe, J", "price": 25e-2}`,
		"JSON": "\ufeff[\n" + `{"zip": "007", "full_name": "Zoë", "price": 1234.5, "born": "2025-01-31"},` +
			`{"zip": "010", "full_name": "Doe, J", "price": 0.25, "born": "2025-02-01"}]`,
	} {
		got, _, err := read(t, content, tabular.Options{})
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
	}
}

func TestAColumnGetsATypeThatLosesNothing(t *testing.T) {
	for cells, want := range map[string]string{
		"1 -9223372036854775808":   "bigint 1 -9223372036854775808",
		"1 9223372036854775808":    "decimal(38,0) 1 9223372036854775808",
		"0.1 9007199254740993":     "decimal(38,1) 0.1 9007199254740993.0",
		"1 NA":                     "bigint 1 ∅",
		"NO NA":                    "varchar NO NA",
		"1 +4712345678":            "varchar 1 +4712345678",
		"1 12E3":                   "varchar 1 12E3",
		"1 1.5e3":                  "double 1 1500",
		"1012.3 1e3 NA":            "double 1012.3 1000 ∅",
		"12.5 (5)":                 "double 12.5 -5",
		"1.5 007":                  "varchar 1.5 007",
		"1.5 2.50 3.05":            "double 1.5 2.5 3.05",
		"1/31/25 2/1/25":           "date 2025-01-31 2025-02-01",
		"31/01/99 25/11/20":        "date 1999-01-31 2020-11-25",
		"NULL N/A":                 "varchar ∅ ∅",
		"NULL x":                   "varchar NULL x",
		"NA NA":                    "varchar NA NA",
		"TRUE false":               "boolean true false",
		"1.2.10 1.2.11":            "varchar 1.2.10 1.2.11",
		"2025-02-30 2025-02-01":    "varchar 2025-02-30 2025-02-01",
		"13/01/2025 01/13/2025":    "varchar 13/01/2025 01/13/2025",
		"2025-01-01T01:00:00+02":   "timestamptz 2024-12-31 23:00:00+00",
		"2025-01-01T01:00:00.5":    "timestamp 2025-01-01 01:00:00.5",
		"01:02:03":                 "time 01:02:03",
		"10.100.200.123 1.100.2.3": "varchar 10.100.200.123 1.100.2.3",
	} {
		got, _, err := read(t, "v\n"+strings.ReplaceAll(cells, " ", "\n"), tabular.Options{})
		require.NoError(t, err, cells)
		require.Equal(t, "v "+want, strings.Join(got, " "))
	}
}

var (
	varchar = types.SQL{Kind: types.Varchar, Text: "VARCHAR"}
	bigint  = types.SQL{Kind: types.BigInt, Text: "BIGINT"}
	double  = types.SQL{Kind: types.Double, Text: "DOUBLE"}
)

// typed names the type of the column v.
func typed(t types.SQL) tabular.Options {
	return tabular.Options{Types: []types.Column{{Name: "v", Type: t}}}
}

func TestACodeIsNotFittedIntoATablesNumbersUnasked(t *testing.T) {
	list := types.SQL{Kind: types.List, Text: "BIGINT[]", Fields: []types.Column{{Type: bigint}}}
	for _, c := range []struct {
		content string
		column  types.SQL
		want    string
	}{
		{"v\n007\n", bigint, "7"}, {"v\n007\n", double, "7"}, {"v\n+4712345678\n", bigint, "4712345678"},
		{"v\n12E3\n", bigint, "12000"}, {`{"v": "007"}`, bigint, "7"}, {`{"v": ["007"]}`, list, "[7]"},
	} {
		options := tabular.Options{Table: typed(c.column).Types}
		_, _, err := read(t, c.content, options)
		require.ErrorIs(t, err, fault.Invalid, c.content)
		require.Regexp(t, "line [12].*may be a code.*--type v=", err.Error())
		options.Types = options.Table
		got, _, err := read(t, c.content, options)
		require.NoError(t, err)
		require.Equal(t, c.want, got[1])
	}
	got, _, err := read(t, "v\n1e3\n", tabular.Options{Table: typed(double).Types})
	require.NoError(t, err)
	require.Equal(t, "1000", got[1])
	_, _, err = read(t, "v\n7\n007\n", tabular.Options{Likely: typed(bigint).Types})
	require.ErrorContains(t, err, `line 3: "007" in column v may be a code`)
}

func TestAKeyFindsTheColumnThatItsTwinLeftIt(t *testing.T) {
	table := []types.Column{{Name: "T", Type: bigint}, {Name: "t_1", Type: bigint}}
	for content, want := range map[string]string{`{"t": 1}`: "t_1 bigint 1", `{"t": 1, "T": 2}`: "t_1 bigint|T bigint 1|2"} {
		got, _, err := read(t, content, tabular.Options{Table: table})
		require.NoError(t, err)
		require.Equal(t, want, strings.Join(got, " "))
	}
	const count = 10_000
	got, _, err := read(t, strings.Repeat(`{"t": 1, "s": "`+strings.Repeat("x", 300)+`"}`, count)+`{"t": 2, "T": 3}`, tabular.Options{})
	require.NoError(t, err)
	require.Equal(t, []string{"t_1 bigint|s varchar|T bigint", "2|∅|3"}, []string{got[0], got[count+1]})
	_, _, err = read(t, `{"t": 1, "t": 2}`, tabular.Options{})
	require.ErrorContains(t, err, "occurs twice")
}

func TestADoubtNamesTheFlagThatSettlesIt(t *testing.T) {
	for _, c := range []struct {
		content, doubt string
		settled        tabular.Options
		want           string
	}{
		{"id,d\n1,01/02/2025\n", "line 2.*--date-order", tabular.Options{DateOrder: "mdy"}, "1|2025-01-02"},
		{"id;n\n1;1,234\n", "line 2.*--decimal", tabular.Options{Decimal: "comma"}, "1|1.234"},
		{"k\tn\na\t1.250\nb\t750\n", "line 2.*--decimal", tabular.Options{Decimal: "comma"}, "a|1250 b|750"},
		{"k|n\na|1.250\n", "line 2.*--decimal", tabular.Options{Decimal: "point"}, "a|1.25"},
		{"n\n1.250\n12.000\n", "line 2.*--decimal", tabular.Options{Decimal: "comma"}, "1250 12000"},
		{"id,v\n1,\"1,2\"\n2,\"3,10\"\n3,7\n", "line 2.*--type v=VARCHAR", typed(varchar), "1|1,2 2|3,10 3|7"},
		{"id,v\n1,\"1,2\"\n", "line 2.*--decimal comma", tabular.Options{Decimal: "comma"}, "1|1.2"},
		{"id;v\n1;3,1\n2;3,10\n", "line 3.*--type v=VARCHAR", typed(varchar), "1|3,1 2|3,10"},
		{"id,v\n1,\"101,102,103\"\n", "line 2.*--type v=BIGINT", typed(bigint), "1|101102103"},
		{"v\n912 345 678\n", "line 2.*--type v=VARCHAR", typed(varchar), "912 345 678"},
		{"v\n1.9\n1.10\n", "line 3.*--type v=VARCHAR", typed(varchar), "1.9 1.10"},
		{`{"v": "20-11-45"} {"v": "30-04-17"}`, "line 1.*--type v=VARCHAR", typed(varchar), "20-11-45 30-04-17"},
		{"v\n25-11-20 10:00:00\n", "line 2.*--date-order", tabular.Options{DateOrder: "ymd"}, "2025-11-20 10:00:00"},
		{"v\n25/11/20\n", "line 2.*--date-order", tabular.Options{DateOrder: "dmy"}, "2020-11-25"},
		{"v\n25.11.20\n", "line 2.*--date-order", tabular.Options{DateOrder: "ymd"}, "2025-11-20"},
		{"v\n1/31/45\n", "line 2.*--date-order", tabular.Options{DateOrder: "mdy"}, "2045-01-31"},
		{"1,a\n2,b\n", "line 1.*--no-header", tabular.Options{Header: new(false)}, "1|a 2|b"},
		{"k,n\na,1\nTotal,1\n", "line 3.*--skip-footer", tabular.Options{SkipFooter: new(uint8(1))}, "a|1"},
		{"a,b,c\n1,2,3\n4,5\n", "line 3.*--pad-short-rows", tabular.Options{PadShortRows: true}, "1|2|3 4|5|∅"},
		{"a,b\n1,x\n2,\"y\n3,z\n", "line 3.*--no-quotes", tabular.Options{NoQuotes: true}, `1|x 2|"y 3|z`},
		{"a,b\n1,\"say \\\"hi\\\", \\\\\"\n", "line 2.*--backslashes", tabular.Options{Backslashes: true}, `1|say "hi", \`},
		{"id\tt\n1\t\"Open\n2\tMiddle\n3\t12\"\n4\tLast\n", "line 2.*line 4.*--no-quotes", tabular.Options{NoQuotes: true}, `1|"Open 2|Middle 3|12" 4|Last`},
		{"id,t,n\n1,\",5\n\n2,\",6\n", "line 2.*--no-quotes", tabular.Options{NoQuotes: true}, `1|"|5 2|"|6`},
		{"id,t\n1,\"a\n2,b\"\n", "line 2.*--quotes", tabular.Options{Quotes: true}, "1|a\n2,b"},
		{"note\nfirst\nsecond\nred;blue\ngreen;pink\n", "line 1.*--skip 0.*--skip 3", tabular.Options{Skip: new(uint(0))}, "first second red;blue green;pink"},
		{"note\nfirst\n\nred;blue\ngreen;pink\n", "line 1.*--skip 0", tabular.Options{Skip: new(uint(0))}, "first red;blue green;pink"},
		{"People,,\nname,city,land\nAnn,Oslo,NO\n", "line 1.*--skip 1", tabular.Options{Skip: new(uint(1))}, "Ann|Oslo|NO"},
		{"name,,\nAnn,Oslo,NO\nBo,Lima,PE\n", "line 1.*--skip 0", tabular.Options{Header: new(true)}, "Ann|Oslo|NO Bo|Lima|PE"},
		{"\"name,city\nAnn,Oslo\nBo,Lima\n", "line 1.*--no-quotes", tabular.Options{NoQuotes: true}, "Ann|Oslo Bo|Lima"},
		{"k\né\n\xe9\n", "line 3.*--encoding", tabular.Options{Encoding: "latin1"}, "Ã© é"},
		{"k\n\xe9\né\n", "line 3.*--encoding", tabular.Options{Encoding: "latin1"}, "é Ã©"},
	} {
		_, _, err := read(t, c.content, tabular.Options{})
		require.ErrorIs(t, err, fault.Invalid, c.content)
		require.Regexp(t, c.doubt, err.Error())
		got, _, err := read(t, c.content, c.settled)
		require.NoError(t, err)
		require.Equal(t, c.want, strings.Join(got[1:], " "))
	}
}

func TestAGuessThatCouldBeWrongIsTold(t *testing.T) {
	for content, want := range map[string][2]string{
		"price\n1.10\n2.25\n": {"price double 1.1 2.25", "^$"},
		"Report,Sales\nDate,2025-01-31\n\nname,n\nAna,1\nBen,2\n":               {"name varchar|n bigint Ana|1 Ben|2", "header is line 4"},
		"name,n\nAna,1\n\nBen,none\nCy,2\nDi,3\n":                               {"name varchar|n varchar Ana|1 Ben|none Cy|2 Di|3", "not a number"},
		"id,name,,\n1,Ana,a,b\n2,Ben,c,d\n":                                     {"id bigint|name varchar|column3 varchar|column4 varchar 1|Ana|a|b 2|Ben|c|d", "^$"},
		"name,\nAnn,Oslo\nBo,Lima\n":                                            {"name varchar|column2 varchar Ann|Oslo Bo|Lima", "header is line 1"},
		"id,name,Name,name_1,name\n1,a,b,c,d\n":                                 {"id bigint|name varchar|name_2 varchar|name_1 varchar|name_3 varchar 1|a|b|c|d", "column 3 repeats"},
		"# source: x, y\n# units: ppm\nyear,mean\n1959,315.98\n":                {"year bigint|mean double 1959|315.98", "comments above line 3"},
		"# source: x, y\nname,city\nAnn,Oslo\n":                                 {"name varchar|city varchar Ann|Oslo", "comments above line 2"},
		"## v4\n#id,city\n#a,Oslo\nb,Lima\n":                                    {"#id varchar|city varchar #a|Oslo b|Lima", "comments above line 2"},
		"# x, y\n1, 2\n3, 4\n":                                                  {"#_x bigint|y bigint 1|2 3|4", "^$"},
		"#,n\nA,absent\nB,3\nC,4\n":                                             {"# varchar|n varchar A|absent B|3 C|4", "not a number"},
		"#tag\n#a\nb\n":                                                         {"#tag varchar #a b", "^$"},
		"id\tended\tby\n1\t\\N\tAnn\n2\t\\N\t\\N\n":                             {"id bigint|ended varchar|by varchar 1|∅|Ann 2|∅|∅", "^$"},
		"id,at\n1,\"12 Main St\nSpringfield, IL\"\n":                            {"id bigint|at varchar 1|12 Main St\nSpringfield, IL", "^$"},
		`{"t": 1, "s": "x", "T": 2, "t_1": 3} {"t": 4}`:                         {"t_2 bigint|s varchar|T bigint|t_1 bigint 1|x|2|3 4|∅|∅|∅", `"t" differs`},
		`{"t": 1} {"T": 2}`:                                                     {"t bigint 1 2", "^$"},
		`{"v": Infinity, "s": "Infinity"} {"v": NaN} {"v": -Infinity} {"v": 1}`: {"v double|s varchar +Inf|Infinity ∅|∅ -Inf|∅ 1|∅", "^$"},
		"id,a,b\n1,\"1,5\",\"0,25\"\n":                                          {"id bigint|a double|b double 1|1.5|0.25", "^$"},
		"x\na\n\n\"\"\nb\n":                                                     {"x varchar a  b", "^$"},
		`{"id": {"0": 1, "1": 2}}`:                                              {"id struct(0 bigint, 1 bigint) {0: 1, 1: 2}", "orient='records'"},
		`{"data": {"items": [{"n": 1}]}}`:                                       {"data struct(items struct(n bigint)[]) {items: [{n: 1}]}", "--rows-at data.items"},
		`{"n": NaN, "s": "\"NaN"} {"n": 1.5, "s": "NaN"}`:                       {`n double|s varchar ∅|"NaN 1.5|NaN`, "^$"},
	} {
		got, notes, err := read(t, content, tabular.Options{})
		require.NoError(t, err, content)
		require.Equal(t, want[0], strings.Join(got, " "))
		require.Regexp(t, want[1], notes, content)
	}
	got, _, err := read(t, `{"data": {"n": 0, "items": [{"n": 1}]}}`, tabular.Options{RowsAt: "data.items"})
	require.NoError(t, err)
	require.Equal(t, []string{"n bigint", "1"}, got)
}

func TestAGlobLeavesOutWorkFiles(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "_out")
	require.NoError(t, os.CopyFS(dir, fstest.MapFS{"a.csv": {Data: []byte("n\n1\n")}, "_temporary/0/b.csv": {Data: []byte("n\n2\n")}, "_SUCCESS": {}}))
	for _, pattern := range []string{"", "*", "**/*.csv", "_temp*/**/*.csv"} {
		files, err := tabular.Open(t.Context(), []string{filepath.Join(dir, pattern)}, nil, tabular.Options{}, &tabular.Meter{})
		require.NoError(t, err)
		require.Equal(t, 1, files.Count(), pattern)
	}
}

// The rows before the last fill more than the blocks from which types are first guessed.
func TestTheLastRowCountsAsMuchAsTheFirst(t *testing.T) {
	const count = 30_000
	padding := strings.Repeat("x", 120)
	file := func(usual, last string) string {
		return "v,w\n" + strings.Repeat(usual+",\""+padding+"\n\"\n", count) + last + "\n"
	}
	for _, c := range [][3]string{
		{"1", "007,x", "v varchar|w varchar 1 007"},
		{"1", "1.5,x", "v double|w varchar 1 1.5"},
		{"", "5,x", "v bigint|w varchar ∅ 5"},
		{"01/02/2025", "01/13/2025,x", "v date|w varchar 2025-01-02 2025-01-13"},
		{"a", "\xe9,x", "v varchar|w varchar a é"},
		{"1e3", "1.5,x", "v double|w varchar 1000 1.5"},
		{"N/A", "x,x", "v varchar|w varchar N/A x"},
		{"a", "é,x", "v varchar|w varchar a é"},
	} {
		got, _, err := read(t, file(c[0], c[1]), tabular.Options{})
		require.NoError(t, err, c)
		require.Len(t, got, count+2)
		require.Equal(t, c[2], got[0]+" "+strings.Split(got[1], "|")[0]+" "+strings.Split(got[count+1], "|")[0])
	}
	for _, c := range [][2]string{{"1.9", "1.10"}, {"1.10", "1.9"}, {"1", "912 345 678"}, {"2025-01-31", "20-11-45"}, {"31/01/2025", "31/01/45"}} {
		_, _, err := read(t, file(c[0], c[1]+",x"), tabular.Options{})
		require.ErrorContains(t, err, "--type v=VARCHAR", c)
	}
	_, _, err := read(t, file("1", "1,x,y"), tabular.Options{})
	require.ErrorContains(t, err, fmt.Sprintf("line %d: the row has 3 cells", 2*count+2))
}

func TestAPastedFileIsRefusedWithItsCause(t *testing.T) {
	for content, want := range map[string]string{
		"```csv\nname\nAnn\n```\n":        "Markdown",
		"{\"n\": 1}\n// last\n{\"n\": 2}": "line 2.*no comments",
		`{"n": 1,}`:                       "no comma after the last",
		`{"n": [1,]}`:                     "no comma after the last",
	} {
		_, _, err := read(t, content, tabular.Options{})
		require.ErrorIs(t, err, fault.Invalid, content)
		require.Regexp(t, want, err.Error())
	}
}

func TestNestedJSON(t *testing.T) {
	got, notes, err := read(t, `{"a": {"b": [1, null]}, "m": 1} {"a": {"c": true}, "m": "x", "late": 9007199254740993}`, tabular.Options{})
	require.NoError(t, err)
	require.Equal(t, []string{"{b: [1, NULL], c: NULL}|1|∅", "{b: NULL, c: true}|x|9007199254740993"}, got[1:], notes)

	const document = `{"page": 1, "data": [{"n": 1}, {"n": 2}]}`
	_, notes, err = read(t, document, tabular.Options{})
	require.NoError(t, err)
	require.Contains(t, notes, "--rows-at data")
	got, _, err = read(t, document, tabular.Options{RowsAt: "data"})
	require.NoError(t, err)
	require.Equal(t, []string{"n bigint", "1", "2"}, got)

	_, _, err = read(t, "{\"n\": 1}\n{\"n\": 2}\n{\"n\": }\n", tabular.Options{})
	require.ErrorContains(t, err, "line 3")
}

func TestWhatEncodingCSVWritesComesBack(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		var file bytes.Buffer
		writer, want := csv.NewWriter(&file), []string{"id bigint|note varchar|x double"}
		writer.Comma = rune(",;\t|"[seed%4])
		require.NoError(t, writer.Write([]string{"id", "note", "x"}))
		for range []int{3, 300, 60_000}[seed%3] { // The last has quotes across the ends of blocks.
			note := "q"
			for range random.IntN(20) {
				note += []string{`"`, ",", ";", "\t", "|", "\n", "\r\n", " ", "é", "'", `\`, "word"}[random.IntN(12)]
			}
			row := []string{strconv.FormatInt(int64(random.Uint64()), 10), note, strconv.FormatFloat(1+random.Float64(), 'f', -1, 64)}
			require.NoError(t, writer.Write(row))
			want = append(want, strings.Join(row, "|"))
		}
		writer.Flush()
		got, _, err := read(t, file.String(), tabular.Options{})
		require.NoError(t, err, seed)
		require.Len(t, got, len(want), seed)
		for i := range want {
			require.Equal(t, want[i], got[i], seed)
		}
	}
}

func FuzzLoadedFiles(f *testing.F) {
	for _, content := range []string{
		"Title\n\na;b;c\n1.234,5;\"x\"\"\n\";31.01.25 1:02 PM\n(5);é;Jan 2, 2025\n", "sep=|\na|b\n-1e5|2025-01-01T00:00:00Z\n",
		`[{"a": {"b": [1, 2.5]}, "c": "01:02:03"}, {"A": null}]`, "\xff\xfea\x00\n\x001\x00", "\x1f\x8b\x08",
	} {
		f.Add(content, uint8(0))
	}
	choices := []tabular.Options{{}, {Header: new(false), PadShortRows: true}, {RowsAt: "a"}, {Decimal: "comma", DateOrder: "ymd", Skip: new(uint(1))}, {NoQuotes: true, Trim: true}}
	f.Fuzz(func(t *testing.T, content string, choice uint8) {
		lines, _, err := read(t, content, choices[int(choice)%len(choices)])
		if err == nil {
			require.NotEmpty(t, lines[0])
		} else {
			require.NotContains(t, err.Error(), "internal error")
			require.Regexp(t, "stdin|--", err.Error())
		}
	})
}
