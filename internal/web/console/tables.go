package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/base/quote"
)

type tableName struct {
	Schema    string `json:"schema"`
	Table     string `json:"table"`
	Temporary bool   `json:"temporary"`
	View      bool   `json:"view"`
	// Materialized views are tables, and so have no View.
	Materialized bool `json:"materialized"`
}

func listTables(in call) (any, error) {
	schemas, schemasErr := in.session.Schemas(in.Context())
	tables, tablesErr := in.session.Tables(in.Context())
	views, viewsErr := in.session.MaterializedViews(in.Context())
	names := []tableName{}
	for _, t := range tables {
		names = append(names, tableName{t.Schema, t.Name, t.Temporary, t.View, slices.Contains(views, t)})
	}
	return map[string]any{"schemas": append([]string{}, schemas...), "tables": names}, cmp.Or(schemasErr, tablesErr, viewsErr)
}

// In these, %[1]s is a table's name as SQL spells it, less its closing quote, and %[2]s a file's partition.
const (
	// A snapshot's summary counts the rows of position deletes, but only the keys of equality deletes.
	snapshotsSQL = `SELECT snapshot_id, parent_id, committed_at, operation, summary['added-records'],
		coalesce(TRY_CAST(summary['deleted-records'] AS BIGINT), 0) + coalesce(TRY_CAST(summary['added-position-deletes'] AS BIGINT), 0)
			- coalesce(TRY_CAST(summary['removed-position-deletes'] AS BIGINT), 0), summary['added-equality-deletes']
		FROM %[1]s$snapshots" ORDER BY committed_at DESC, snapshot_id LIMIT 200`
	refsSQL       = `SELECT name, type, snapshot_id FROM %[1]s$refs" ORDER BY name <> 'main', type, name`
	partitionsSQL = `SELECT p, count(*) AS files, sum(file_size_in_bytes) AS bytes, sum(live_rows) AS live,
		array_to_string(list(file_size_in_bytes ORDER BY file_size_in_bytes DESC)[:200], ','),
		sum(files) OVER (), sum(bytes) OVER (), count(*) OVER (), sum(live) OVER (), sum(deleted_rows)
		FROM %[1]s$file_health" JOIN (SELECT DISTINCT file_path, %[2]s AS p FROM %[1]s$files") USING (file_path)
		GROUP BY 1 QUALIFY row_number() OVER (ORDER BY bytes DESC, p) <= 200 ORDER BY 1`
)

func (r request) tableName() engine.TableName {
	return engine.TableName{Schema: r.Schema, Name: r.Table, Temporary: r.Temporary}
}

func (r request) quotedTable() string { return quote.Name(r.Schema) + "." + quote.Name(r.Table) }

func listColumns(in call) (any, error) {
	columns, err := in.session.Columns(in.Context(), in.tableName())
	described := []map[string]any{}
	for _, c := range columns {
		described = append(described, map[string]any{
			"name": c.Field.Name, "type": c.Type, "notNull": !c.Field.Nullable, "key": c.KeyPosition > 0, "comment": c.Comment,
		})
	}
	return described, err
}

// tableVersion is what the page polls. With nil it leaves an open transaction idle, since that sees no one else's commits.
func tableVersion(in call) (any, error) {
	if in.session.InTransaction() {
		return nil, nil
	}
	return in.session.TableVersion(in.Context(), in.tableName())
}

func describeTable(in call) (any, error) {
	columns, err := listColumns(in)
	if err != nil {
		return nil, err
	}
	name := in.quotedTable()
	definition, err := ask(in, "SHOW CREATE TABLE "+name)
	if err != nil {
		return nil, err
	}
	text := *definition.Rows[0][len(definition.Columns)-1]
	reply := map[string]any{
		"name": name, "columns": columns, "definition": text, "materialized": strings.HasPrefix(text, "CREATE MATERIALIZED VIEW"),
	}
	if in.View {
		return reply, nil
	}
	open := name[:len(name)-1]
	partition := "NULL"
	// This fails for a table without partitions. Any other cause shows below.
	if fields, err := ask(in, `SELECT "partition".* FROM `+open+`$files" LIMIT 0`); err == nil {
		partition = partitionLabel(fields.Columns, text)
	}
	for key, sql := range map[string]string{"snapshots": snapshotsSQL, "refs": refsSQL} {
		found, askErr := ask(in, fmt.Sprintf(sql, open))
		reply[key], err = found.Rows, cmp.Or(err, askErr)
	}
	// A damaged delete file must not hide the snapshots, to one of which the user may want to go back.
	found, filesErr := ask(in, fmt.Sprintf(partitionsSQL, open, partition))
	reply["partitions"] = found.Rows
	if filesErr != nil {
		reply["filesError"] = filesErr.Error()
	}
	return reply, err
}

// tableHealth is a call of its own, since it reads the manifest list of every snapshot.
func tableHealth(in call) (any, error) {
	found, err := ask(in, "FROM "+quote.Name(in.Schema)+"."+quote.Name(in.Table+"$health"))
	if err != nil {
		return nil, err
	}
	return byName(found.Columns, found.Rows[0]), nil
}

// readable spells the transforms that Iceberg stores as a count from 1970.
var readable = map[string]string{
	"year":  "1970 + %s",
	"month": "strftime(DATE '1970-01-01' + to_months(%s), '%%Y-%%m')",
	"hour":  "strftime(TIMESTAMP '1970-01-01' + to_hours(%s), '%%Y-%%m-%%d %%H')",
}

func partitionLabel(fields []column, definition string) string {
	var parts []string
	for _, field := range fields {
		value := `"partition".` + quote.Name(field.Name)
		for transform, spelling := range readable {
			if source, ok := strings.CutSuffix(field.Name, "_"+transform); ok && strings.Contains(definition, transform+"("+quote.Name(source)+")") {
				value = fmt.Sprintf(spelling, value)
			}
		}
		parts = append(parts, fmt.Sprintf("%s || coalesce((%s)::VARCHAR, 'NULL')", quote.Text(field.Name+"="), value))
	}
	return "concat_ws(', ', " + strings.Join(parts, ", ") + ")"
}
