package bind

import (
	"context"
	"slices"
)

const (
	manyFiles      = 128
	largeFileBytes = 512 << 10
)

// suitSettings has DuckDB cache footers for the rest of the statement, if that pays. DuckDB drops a footer only
// when memory runs out. Those of a few small files, which are quickly read and soon replaced, would only pile up.
func (q *Query) suitSettings(ctx context.Context) error {
	const cacheFooters = "parquet_metadata_cache = true"
	var files, bytes int64
	for _, scan := range q.Scans {
		files, bytes = files+int64(len(scan.Plan.Files)), bytes+scan.Plan.Bytes()
	}
	s := q.scope
	if files < manyFiles && bytes <= files*largeFileBytes || slices.Contains(s.settings, cacheFooters) {
		return nil
	}
	if _, err := s.Conn.Exec(ctx, "SET SESSION "+cacheFooters, nil); err != nil {
		return err
	}
	s.settings = append(s.settings, cacheFooters)
	return nil
}
