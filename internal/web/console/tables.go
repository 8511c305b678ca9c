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
// Position deletes (content 1) count as deleted rows. The metadata does not say how many rows an equality delete removes.
const (
	snapshotsSQL = `SELECT snapshot_id, parent_id, committed_at, operation, summary['added-records'],
		coalesce(TRY_CAST(summary['deleted-records'] AS BIGINT), 0) + coalesce(TRY_CAST(summary['added-position-deletes'] AS BIGINT), 0)
			- coalesce(TRY_CAST(summary['removed-position-deletes'] AS BIGINT), 0)
		FROM %[1]s$snapshots" ORDER BY committed_at DESC, snapshot_id LIMIT 200`
	refsSQL       = `SELECT name, type, snapshot_id FROM %[1]s$refs" ORDER BY name <> 'main', type, name`
	partitionsSQL = `SELECT %[2]s AS p, count(*) FILTER (content = 0) AS files, sum(file_size_in_bytes) FILTER (content = 0) AS bytes,
		greatest(sum(CASE content WHEN 0 THEN record_count WHEN 1 THEN -record_count END), 0),
		array_to_string((list(file_size_in_bytes ORDER BY file_size_in_bytes DESC) FILTER (content = 0))[:200], ','),
		sum(files) OVER (), sum(bytes) OVER (), count(*) OVER ()
		FROM %[1]s$files" GROUP BY 1 HAVING files > 0 QUALIFY row_number() OVER (ORDER BY bytes DESC) <= 200 ORDER BY 1`
)

const freshnessSQL = `SELECT lag_seconds, target_lag, refreshed_at, refresh, reason, last_error, next_run, array_to_string(sources, ', '), owner
	FROM sys.materialized_views WHERE schema_name = ? AND view_name = ?`

func describeTable(in call) (any, error) {
	columns, err := in.session.Columns(in.Context(), engine.TableName{Schema: in.Schema, Name: in.Table, Temporary: in.Temporary})
	if err != nil {
		return nil, err
	}
	var described []map[string]any
	for _, c := range columns {
		described = append(described, map[string]any{"name": c.Field.Name, "type": c.Type, "notNull": !c.Field.Nullable, "key": c.KeyPosition > 0, "comment": c.Comment})
	}
	name := quote.Name(in.Schema) + "." + quote.Name(in.Table)
	definition, err := ask(in, "SHOW CREATE TABLE "+name)
	if err != nil {
		return nil, err
	}
	text := *definition.Rows[0][len(definition.Columns)-1]
	reply := map[string]any{"name": name, "columns": described, "definition": text}
	if in.View {
		return reply, nil
	}
	if strings.HasPrefix(text, "CREATE MATERIALIZED VIEW") {
		found, err := ask(in, freshnessSQL, in.Schema, in.Table)
		if err != nil {
			return nil, err
		}
		if len(found.Rows) > 0 { // It has no row until its transaction commits.
			reply["freshness"], reply["mayRefresh"] = found.Rows[0], in.user.RoleIn(in.Schema) >= engine.Writer
		}
	}
	open := name[:len(name)-1]
	partition := "NULL"
	// This fails for a table without partitions. Any other cause shows below.
	if fields, err := ask(in, `SELECT "partition".* FROM `+open+`$files" LIMIT 0`); err == nil {
		partition = partitionLabel(fields.Columns, text)
	}
	for key, sql := range map[string]string{"snapshots": snapshotsSQL, "refs": refsSQL, "partitions": partitionsSQL} {
		found, askErr := ask(in, fmt.Sprintf(sql, open, partition))
		reply[key], err = found.Rows, cmp.Or(err, askErr)
	}
	return reply, err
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

func listSync(in call) (any, error) {
	sources, sourcesErr := ask(in, `SELECT source_label, target_table, source_count, state, lag_seconds, lag_bytes, rows_synced, error, retry_at FROM sync.status`)
	groups, groupsErr := ask(in, `SELECT sync_group, enabled, host, database_name, slot_name, table_count, error, retry_at FROM sync.groups`)
	if err := cmp.Or(sourcesErr, groupsErr); err != nil {
		return nil, err
	}
	return map[string]any{"sources": sources.Rows, "groups": groups.Rows}, nil
}
