package tests

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
)

// awkwardPieces each mean something to SQL, a path, a pattern, a URL, JSON or a format string.
var awkwardPieces = []string{
	`'`, `"`, "`", `\`, "/", "..", ".", "/../", "*", "?", "[a]", "{a,b}", "%", "%2F", "%s", "_", "$", "$1", "$$", "=", "k=v", ",", ":", ";", "#", "&", "+", "(", ")",
	" ", "\n", "\r", "\t", "\x01", "--", "/*", "<", "|", "é", "ß", "İ", "日本", "🦆", "\u00a0", "\u2028", "NULL", "select", "1", " BLOB,",
}

// awkwardTexts returns one text that has every piece, a very long one, and seeded ones of a few pieces.
func awkwardTexts(count int) []string {
	random := rand.New(rand.NewPCG(*seed, 0))
	texts := []string{strings.Join(awkwardPieces, ""), strings.Repeat("é'", 1000)}
	if *full {
		texts = append(texts, mapped(awkwardPieces, func(_ int, piece string) string { return piece + "z" + piece })...)
	}
	for range count {
		text := ""
		for range 2 + random.IntN(4) {
			text += awkwardPieces[random.IntN(len(awkwardPieces))]
		}
		texts = append(texts, text)
	}
	return slices.DeleteFunc(texts, func(text string) bool { return strings.HasPrefix(text, "$$") }) // Such column names are reserved.
}

// spelled puts a text into SQL: @ is the text as a name, @{a#b} is a name with the text in place of #, and ^ is the text
// as a value. ~{…} makes a string of what is inside. The quoting is the test's own.
func spelled(sql, text string) string {
	name := func(s string) string { return `"` + strings.ReplaceAll(s, `"`, `""`) + `"` }
	value := func(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }
	var out strings.Builder
	for sql != "" {
		inside, rest, _ := strings.Cut(sql[min(2, len(sql)):], "}")
		switch {
		case strings.HasPrefix(sql, "@{"):
			out.WriteString(name(strings.ReplaceAll(inside, "#", text)))
		case strings.HasPrefix(sql, "~{"):
			out.WriteString(value(spelled(inside, text)))
		default:
			out.WriteString(strings.NewReplacer("@", name(text), "^", value(text)).Replace(sql[:1]))
			rest = sql[1:]
		}
		sql = rest
	}
	return out.String()
}

// awkwardScript has statements, and after " => " their rows, with # for the text.
const awkwardScript = `
CREATE SCHEMA @
CREATE TABLE @.@ (@ VARCHAR PRIMARY KEY, @{s#} STRUCT(@ VARCHAR, b BLOB), n INT) PARTITIONED BY (@, truncate(2, @{s#}.@)) SORTED BY (@{s#}.@) WITH (^ = ^)
INSERT INTO @.@ (@, @{s#}, n) VALUES (^, {@: ^, b: 'b'}, 1), ('other', NULL, 2)
SELECT @, @{s#}.@ FROM @.@ WHERE @ = ^ AND @{s#}.@ IN (^, 'z') => #|#
SELECT lake.@.@.@ FROM lake.@.@ WHERE starts_with(@, ^) => #
USE @
SELECT current_schema() => #
SHOW TABLES => #
COMMENT ON TABLE @ IS ^
COMMENT ON COLUMN @.@ IS ^
SELECT table_schema, table_name, column_name, column_comment FROM information_schema.columns WHERE table_schema = ^ AND ordinal_position = 1 => #|#|#|#
SELECT column_name FROM (DESCRIBE @) LIMIT 1 => #
SELECT key, value FROM @{#$properties} WHERE key IN (^, 'comment') ORDER BY key = ^ => comment|#; #|#
SELECT count(*) FROM @{#$files} f WHERE struct_extract_at(f.partition, 1) = ^ => 1
SELECT struct_extract_at(partition, 1) FROM @{#$partitions} ORDER BY struct_extract_at(partition, 1) = ^ => other; #
SELECT count(*) FROM (FROM @{#$manifests}), @{#$snapshots}, @{#$history} => 1
CREATE VIEW @{v#} (@) AS SELECT @ FROM @ WHERE @ = ^
COMMENT ON VIEW @{v#} IS ^
ALTER VIEW @{v#} RENAME TO @{w#}
SELECT @ FROM @{w#} => #
ALTER TABLE @ CREATE BRANCH @
ALTER TABLE @ CREATE TAG @{t#}
UPDATE @{#$branch_#} SET n = 10, @{s#} = {@: @, b: NULL} WHERE @ = ^
SELECT name FROM @{#$refs} WHERE name <> 'main' ORDER BY type => #; t#
SELECT a.n, b.n FROM @ a AT (VERSION => ^), @{#$tag_t#} b WHERE a.@ = ^ AND b.@ = ^ => 10|1
CALL fast_forward(~{@.@}, 'main', ^)
ALTER TABLE @ DROP BRANCH @
ALTER TABLE @ SET ('write.merge.mode' = 'merge-on-read', 'write.delete.mode' = 'merge-on-read')
MERGE INTO @ USING (SELECT ^ AS @) AS @{m#} ON @.@ = @{m#}.@ WHEN MATCHED THEN UPDATE SET n = n + 1
INSERT INTO @ REPLACE USING (@) FROM @ WHERE @ = ^
INSERT INTO @ REPLACE WHERE @ = ^ FROM @ WHERE @ = ^
APPLY CHANGES AS SCD1 INTO @ USING (SELECT * REPLACE (n + 1 AS n) FROM @ WHERE @ = ^) WITH (keys = [^], filter_columns = [^])
APPLY SNAPSHOT AS SCD2 INTO @{h#} USING @ WITH (create = true, keys = [^], start_column = ~{from}, end_column = 'to' || ^, current_column = 'c' || ^, current_values = [^, 'no'])
APPLY CHANGES AS SCD2 INTO @{h#} USING (SELECT *, ^ AS @{op#} FROM @ WHERE n = 2) WITH (start_column = 'from', end_column = 'to' || ^, current_column = 'c' || ^, current_values = [^, 'no'], operation_column = 'op' || ^, delete_value = ^)
SELECT @, @{c#} FROM @{h#} WHERE @{to#} IS NULL => #|#
SELECT @ FROM (PIVOT (SELECT @, n FROM @) ON @ USING sum(n)::INT) => 12
ALTER TABLE @ ADD COLUMN @{s#}.@{a#} INT AFTER @
ALTER TABLE @ ADD COLUMN @{a#} INT
ALTER TABLE @ RENAME COLUMN @{a#} TO @{b#}
ALTER TABLE @ ALTER COLUMN @{b#} TYPE BIGINT
SELECT @{b#}, @{s#}.@{a#}, @{s#}.@ FROM @ WHERE @ = ^ => NULL|NULL|#
ALTER TABLE @ DROP COLUMN @{b#}
ALTER TABLE @ SET PARTITIONED BY (@, bucket(2, @{s#}.@))
ALTER TABLE @ RENAME TO @{r#}
ALTER TABLE @{r#} RENAME TO @
CREATE TEMPORARY TABLE @{tmp#} AS FROM @; SELECT @ FROM temp.@{tmp#} WHERE n = 12 => #
CREATE TABLE @{d#} (i INT, @ VARCHAR DEFAULT ^) WITH ('format-version' = '3', 'write.delete.mode' = 'merge-on-read')
INSERT INTO @{d#} (i) VALUES (1), (2); DELETE FROM @{d#} WHERE i = 1; SELECT @ FROM @{d#} => #
BEGIN; SAVEPOINT @; TRUNCATE @; ROLLBACK TO @; COMMIT
CALL rewrite_data_files(~{@}, filter => ~{@ = ^}, strategy => 'all')
CALL rewrite_manifests(~{@})
ALTER TABLE @ DROP TAG @{t#}
CALL erase(~{@}, ~{@ <> ^})
CALL expire_snapshots(~{@}, older_than => now())
CALL remove_orphan_files(~{@}, older_than => now())
INSERT INTO @ (@, n) VALUES (^ || '2', 0); DELETE FROM @ WHERE @ = ^ || '2' AND n = 0
INSERT INTO @ (@, n) VALUES (^, 0) ON CONFLICT (@) DO UPDATE SET n = @.n + excluded.n RETURNING @ => #
SELECT @, @{s#}.@, n FROM @ => #|#|12`

// awkwardLake is a server in which one text names everything.
type awkwardLake struct {
	*laketest.Client
	server *laketest.Server
	t      *testing.T
	text   string
}

func (l awkwardLake) run(script string) {
	l.t.Helper()
	for line := range strings.SplitSeq(strings.TrimSpace(script), "\n") {
		sql, want := line, ""
		if i := strings.LastIndex(line, " => "); i >= 0 && !strings.HasSuffix(line, ")") {
			sql, want = line[:i], line[i+len(" => "):]
		}
		rows, err := laketest.Lines(l.Query(l.t.Context(), spelled(sql, l.text)))
		require.NoError(l.t, err, sql)
		if want != "" {
			require.Equal(l.t, strings.ReplaceAll(want, "#", l.text), strings.Join(rows, "; "), sql)
		}
	}
}

func (l awkwardLake) listed(info *flight.FlightInfo, err error) []string {
	l.t.Helper()
	rows, err := laketest.Lines(l.Fetch(l.t.Context(), info, err))
	require.NoError(l.t, err)
	return rows
}

func (l awkwardLake) ingest() {
	row, err := json.Marshal([]map[string]any{{l.text: l.text, "n": 1}})
	require.NoError(l.t, err)
	keys, err := json.Marshal([]string{l.text})
	require.NoError(l.t, err)
	properties, err := json.Marshal(map[string]string{"p" + l.text: l.text})
	require.NoError(l.t, err)
	for _, options := range []map[string]string{{"snapshot_properties": string(properties)}, {"apply": "changes", "as": "scd1", "keys": string(keys)}} {
		rows := laketest.Stream(l.t, laketest.Schema(l.text, arrow.BinaryTypes.String, "n", arrow.PrimitiveTypes.Int32), string(row))
		_, err := l.ExecuteIngest(l.t.Context(), rows, &flightsql.ExecuteIngestOpts{
			Schema: &l.text, Table: "i" + l.text, Options: options, TableDefinitionOptions: &flightsql.TableDefinitionOptions{
				IfNotExist: flightsql.TableDefinitionOptionsTableNotExistOptionCreate, IfExists: flightsql.TableDefinitionOptionsTableExistsOptionAppend,
			},
		})
		require.NoError(l.t, err)
	}
	l.run("SELECT @, summary['p' || ^] FROM @{i#}, @{i#$snapshots} => #|#")
}

func (l awkwardLake) flightMetadata() {
	ctx, pattern := l.t.Context(), strings.NewReplacer(`\`, `\\`, "%", `\%`, "_", `\_`).Replace(l.text)
	require.Equal(l.t, []string{"lake|" + l.text}, l.listed(l.GetDBSchemas(ctx, &flightsql.GetDBSchemasOpts{DbSchemaFilterPattern: &pattern})))
	options := &flightsql.GetTablesOpts{DbSchemaFilterPattern: &pattern, TableNameFilterPattern: &pattern}
	require.Equal(l.t, []string{fmt.Sprintf("lake|%s|%[1]s|TABLE", l.text)}, l.listed(l.GetTables(ctx, options)))
	options.IncludeSchema = true
	require.Len(l.t, l.listed(l.GetTables(ctx, options)), 1)
	require.Equal(l.t, []string{fmt.Sprintf("lake|%s|%[1]s|%[1]s|1|NULL", l.text)}, l.listed(l.GetPrimaryKeys(ctx, flightsql.TableRef{DBSchema: &l.text, Table: l.text})))
}

func (l awkwardLake) restCatalog() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		l.server.Engine.ServeCatalog(w, r, engine.User{Name: "admin", Role: engine.Admin})
	}))
	defer server.Close()
	escaped := strings.ReplaceAll(url.PathEscape(l.text), ".", "%2E")
	quoted, err := json.Marshal(l.text)
	require.NoError(l.t, err)
	call := func(method, path, body string) string {
		reply, err := restCall(l.t, method, server.URL+"/v1"+strings.ReplaceAll(strings.Replace(path, "#", strings.ReplaceAll(escaped, "%2E", "%1F"), 1), "#", escaped), strings.ReplaceAll(body, `#"`, string(quoted[1:])))
		require.NoError(l.t, err, path)
		return reply
	}
	levels := strings.ReplaceAll(string(quoted), ".", `","`) // The dots in a schema's name part the levels of its namespace.
	require.Contains(l.t, call("GET", "/namespaces/#/tables", ""), fmt.Sprintf(`{"namespace":[%s],"name":%s}`, levels, quoted))
	require.Contains(l.t, call("GET", "/namespaces/#/tables/#", ""), fmt.Sprintf(`%s:%[1]s`, quoted))
	call("POST", "/namespaces/#/tables", `{"name": "x#", "schema": {"type": "struct", "fields": [{"id": 1, "name": "#", "type": "string", "required": false}]}}`)
	call("POST", "/tables/rename", `{"source": {"namespace": ["#"], "name": "x#"}, "destination": {"namespace": ["#"], "name": "y#"}}`)
	l.run("INSERT INTO @{y#} VALUES (^); SELECT @ FROM @{y#} => #")
	call("DELETE", "/namespaces/#/tables/y#?purgeRequested=true", "")
}

// redefine makes each kind of thing again from what SHOW CREATE says, and a table again from its files.
func (l awkwardLake) redefine() {
	for _, thing := range []string{"VIEW @{w#}", "TABLE @{d#}", "TABLE @"} {
		show := spelled("SHOW CREATE "+thing, l.text)
		definition := l.Rows(show)
		dropped := l.Rows(spelled("DROP "+thing, l.text))
		l.Rows(definition[0])
		require.Equal(l.t, definition, l.Rows(show))
		if thing == "TABLE @" {
			l.run("DROP TABLE @ PURGE")
			l.Rows(spelled("CALL register_table(~{@}, ", l.text) + spelled("^)", strings.TrimPrefix(dropped[0], l.text+"."+l.text+"|")))
		}
	}
}

func startAwkward(t *testing.T, config engine.Config, text string) awkwardLake {
	server := laketest.Start(t, config, flightsrv.Config{})
	return awkwardLake{laketest.Dial(t, server.Address), server, t, text}
}

func (l awkwardLake) useEverywhere() {
	l.run(awkwardScript)
	l.ingest()
	l.flightMetadata()
	l.restCatalog()
	l.redefine()
}

// directoryFor shortens a text to a file's name, without some characters.
func directoryFor(text, without string) string {
	for _, r := range without {
		text = strings.ReplaceAll(text, string(r), "")
	}
	return "w" + strings.ToValidUTF8(text[:min(len(text), 200)], "")
}

const awkwardRemains = "SELECT a.@, a.@{s#}.@, b.@ FROM @.@ a, @.@{w#} b => #|#|#\nDROP TABLE @.@ PURGE; DROP SCHEMA @ CASCADE"

func TestAwkwardNamesStayTextOnDisk(t *testing.T) {
	t.Parallel()
	for i, text := range awkwardTexts(sized(1, 10)) {
		t.Run(fmt.Sprintf("%d %.20q", i, text), func(t *testing.T) {
			place := func() engine.Config {
				config := engine.Config{Warehouse: filepath.Join(t.TempDir(), directoryFor(text, "/"))}
				if strings.Contains(text, `\`) {
					_, err := engine.Open(t.Context(), config)
					require.ErrorContains(t, err, "takes a backslash for a slash")
					config.DataDir = filepath.Join(t.TempDir(), directoryFor(text, `/\`))
				}
				return config
			}
			first, backup, restored, moved := place(), place(), place(), place()
			startAwkward(t, first, text).useEverywhere()
			_, err := engine.Backup(t.Context(), first, backup.Warehouse)
			require.NoError(t, err)
			_, err = engine.Restore(t.Context(), restored, backup.Warehouse)
			require.NoError(t, err)
			require.NoError(t, os.Rename(restored.Warehouse, moved.Warehouse))
			_, err = engine.Relocate(t.Context(), moved)
			require.NoError(t, err)
			startAwkward(t, moved, text).run(awkwardRemains)
		})
	}
}

func TestAwkwardNamesStayTextOnS3(t *testing.T) {
	t.Parallel()
	for i, text := range awkwardTexts(0)[:sized(1, 8)] {
		t.Run(fmt.Sprintf("%d %.20q", i, text), func(t *testing.T) {
			config := laketest.StartS3(t, 0).Config(t.TempDir())
			config.Warehouse += directoryFor(text, "/\x01") // A listing is XML, which has no such character.
			l := startAwkward(t, config, text)
			l.useEverywhere()
			l.run(awkwardRemains)
		})
	}
}
