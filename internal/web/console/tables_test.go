package console_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
)

func TestRowCountsAllowForDeleteFiles(t *testing.T) {
	page := openTab(t, startLake(t), "ada", engine.Writer)
	page.post("run", map[string]string{"sql": `
		CREATE TABLE t PARTITIONED BY (k) WITH ('flightlake.large-file-size-bytes' = '1') AS SELECT range AS id, range % 2 AS k FROM range(200);
		DELETE FROM t WHERE id IN (0, 2, 4);
		DELETE FROM t WHERE id = 6`}, new(any))
	var reply struct{ Partitions, Snapshots [][]any }
	page.post("table", map[string]string{"schema": "main", "table": "t"}, &reply)
	var partitions [][]any
	for _, p := range reply.Partitions {
		partitions = append(partitions, []any{p[0], p[1], p[3]})
	}
	require.Equal(t, [][]any{{"k=0", "1", "96"}, {"k=1", "1", "100"}}, partitions)
	var deleted []any
	for _, snapshot := range reply.Snapshots {
		deleted = append(deleted, snapshot[5])
	}
	require.ElementsMatch(t, []any{"0", "3", "1"}, deleted)
}
