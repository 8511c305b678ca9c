package bind

import (
	"context"
	"slices"

	"github.com/flightlake/flightlake/internal/types"
)

const (
	manyFiles      = 128
	largeFileBytes = 512 << 10
)

// suitSettings changes those of DuckDB's settings that depend on what is read, for the rest of the statement.
func (q *Query) suitSettings(ctx context.Context) error {
	var files, bytes int64
	hasStruct := false
	for _, scan := range q.Scans {
		files, bytes = files+int64(len(scan.Plan.Files)), bytes+scan.Plan.Bytes()
		hasStruct = hasStruct || slices.ContainsFunc(scan.columns, func(c types.Column) bool { return c.Type.Kind == types.Struct })
	}
	s := q.scope
	for setting, wanted := range map[string]bool{
		// DuckDB drops a footer only when memory runs out. Those of a few small files, which are
		// quickly read and soon replaced, would only pile up.
		"parquet_metadata_cache = true": files >= manyFiles || bytes > files*largeFileBytes,
		// With it, DuckDB 2.0.0 fails on some uses of a struct's field around a small LIMIT.
		"late_materialization_max_rows = 0": hasStruct,
	} {
		if wanted && !slices.Contains(s.settings, setting) {
			if _, err := s.Conn.Exec(ctx, "SET SESSION "+setting, nil); err != nil {
				return err
			}
			s.settings = append(s.settings, setting)
		}
	}
	return nil
}
