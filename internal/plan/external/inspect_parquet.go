package external

import (
	"context"
	"errors"
	"fmt"
	"unique"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/parquet/footer"
	"github.com/flightlake/flightlake/internal/storage"
)

// maxBatchBytes of files are read in one query.
const maxBatchBytes = 256 << 20

// Footers reads those of some Parquet files, and returns the paths at which DuckDB can describe the files while they are held.
func (f *Files) Footers(ctx context.Context, holds *storage.Holds, files []storage.File) (paths []string, footers []*footer.Footer, err error) {
	const usualLeaves = 100
	paths, footers = make([]string, len(files)), make([]*footer.Footer, len(files))
	return paths, footers, parallel.Within(ctx, parallel.Requests, files, func(ctx context.Context, i int, file storage.File) (err error) {
		if !storage.IsRemote(file.Location) {
			paths[i] = file.Location
			footers[i], err = footer.Read(file.Location)
			return err
		}
		if file.Size == 0 {
			return fault.Invalid.Errorf("%s is empty", file.Location)
		}
		held, err := holds.Add(f.Store, file.Location, file.Size)
		if err == nil {
			err = footer.Download(ctx, held, file.Size, footer.GuessLength(usualLeaves, 0))
		}
		if err == nil {
			paths[i] = held.Path()
			footers[i], err = footer.ReadCopy(held.Path(), file.Location)
		}
		return err
	})
}

// TryReading decodes every value of some Parquet files that are no table's, and fails with the name of one that
// DuckDB cannot read. It holds only a few of them in the cache at a time.
func (f *Files) TryReading(ctx context.Context, files []storage.File, layouts []*footer.Layout) error {
	var batches [][]storage.File
	open, bytes := map[unique.Handle[string]]int{}, map[int]int64{}
	for i, file := range files {
		n, ok := open[layouts[i].Key]
		if !ok || bytes[n]+file.Size > maxBatchBytes {
			n, batches = len(batches), append(batches, nil)
			open[layouts[i].Key] = n
		}
		batches[n], bytes[n] = append(batches[n], file), bytes[n]+file.Size
	}
	for _, batch := range batches {
		if err := f.tryBatch(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (f *Files) tryBatch(ctx context.Context, files []storage.File) error {
	var holds storage.Holds
	defer holds.Release()
	paths := make([]string, len(files))
	if err := parallel.Within(ctx, parallel.Requests, files, func(ctx context.Context, i int, file storage.File) error {
		paths[i] = file.Location
		if !storage.IsRemote(file.Location) {
			return nil
		}
		held, err := holds.Add(f.Store, file.Location, file.Size)
		if err != nil {
			return err
		}
		paths[i] = held.Path()
		return held.Fetch(ctx, nil)
	}); err != nil {
		return err
	}
	return f.tryPaths(ctx, files, paths)
}

// tryPaths halves the files after a failure, since DuckDB's errors seldom name one.
func (f *Files) tryPaths(ctx context.Context, files []storage.File, paths []string) error {
	_, err := f.Conn.Exec(ctx, "SELECT max(hash(COLUMNS(*))) FROM "+duckdb.ReadParquet(paths), nil)
	if err == nil || ctx.Err() != nil {
		return err
	}
	if len(files) > 1 {
		half := len(files) / 2
		if err := f.tryPaths(ctx, files[:half], paths[:half]); err != nil {
			return err
		}
		return f.tryPaths(ctx, files[half:], paths[half:])
	}
	if errors.Is(err, fault.Exhausted) {
		return fmt.Errorf("read %s: %w", files[0].Location, err)
	}
	return fault.Invalid.Errorf("%s cannot be read: %w", files[0].Location, err)
}
