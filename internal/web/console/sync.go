package console

import "cmp"

func listSync(in call) (any, error) {
	sources, sourcesErr := ask(in, `SELECT source_label, target_table, source_count, state, lag_seconds, lag_bytes, rows_synced, error, retry_at FROM sync.status`)
	groups, groupsErr := ask(in, `SELECT sync_group, enabled, host, database_name, slot_name, table_count, error, retry_at FROM sync.groups`)
	if err := cmp.Or(sourcesErr, groupsErr); err != nil {
		return nil, err
	}
	return map[string]any{"sources": sources.Rows, "groups": groups.Rows}, nil
}
