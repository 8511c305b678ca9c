package bind

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/footer"
	"github.com/flightlake/flightlake/internal/gate"
	"github.com/flightlake/flightlake/internal/localio"
	"github.com/flightlake/flightlake/internal/parallel"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/internal/types"
	"github.com/flightlake/flightlake/scanplan"
)

// selection is the part of some files that a scan needs. The zero value is all of them.
type selection struct {
	// fields, unless nil, has the ids of the columns.
	fields map[int]bool
	// slice, unless nil, limits a single file to some row groups.
	slice *slice
	// filtered says that the slice's rows are tested by a condition.
	filtered bool
	// footers is for a scan that is planned and never run.
	footers bool
}

// slice is the row groups from first up to last, which hold the rows from firstRow up to lastRow.
type slice struct {
	first, last       int
	firstRow, lastRow int64
}

func (sel selection) wants(id int) bool {
	return sel.fields == nil || sel.fields[id] || id == iceberg.RowIDFieldID || id == iceberg.LastUpdatedSequenceNumberFieldID
}

func (sel selection) isWhole(table *catalog.Table) bool {
	return !sel.footers && sel.slice == nil && (sel.fields == nil || len(sel.fields) >= table.Metadata.CurrentSchema().NumFields())
}

// local is a file as DuckDB can read it.
type local struct {
	path   string
	layout *footer.Layout
}

// fetch makes files readable, downloading what is selected of those in an object store. It does not use the connection.
func (s *Shared) fetch(ctx context.Context, holds *storage.Holds, table *catalog.Table, files []scanplan.File, sel selection) (_ []local, err error) {
	locals := make([]local, len(files))
	var unknown, remote []int
	for i, file := range files {
		if file.Format != iceberg.ParquetFile {
			return nil, fault.Unsupported.Errorf("%s is in the format %s, and only Parquet is supported", file.Path, file.Format)
		}
		if locals[i].layout, _ = s.Layouts.Get(file.Path); storage.IsRemote(file.Path) {
			remote = append(remote, i)
			continue
		}
		if locals[i].path, err = table.Store.Disk.LocalPath(file.Path); err != nil {
			return nil, err
		}
		if locals[i].layout == nil {
			unknown = append(unknown, i)
		}
	}
	// DuckDB would refuse it too, but without saying what to do. A Delta table's plan has been checked.
	if len(files) > 0 && table.Ident.Schema != catalog.TempSchema && deltaOf(table) == nil && !storage.IsRemote(files[0].Path) &&
		!localio.Within(locals[0].path, s.Gate.Warehouse) && !s.Gate.Reaches(files[0].Path) {
		return nil, gate.NotAllowed(files[0].Path)
	}
	if err := parallel.Each(ctx, unknown, func(_, i int) error { return s.learnLayout(&locals[i], table, files[i]) }); err != nil || remote == nil {
		return locals, err
	}
	whole := sel.isWhole(table)
	return locals, parallel.Within(ctx, parallel.Requests, remote, func(ctx context.Context, _, i int) error {
		file := files[i]
		held, err := holds.Add(table.Store, file.Path, file.Bytes)
		if err != nil {
			return err
		}
		if locals[i].path = held.Path(); !whole && !table.Store.IsSmall(file.Bytes) && !table.Store.IsAtHand(file.Path) {
			locals[i].layout, err = s.fetchChunks(ctx, held, table, file, sel)
			return err
		}
		if err := held.Fetch(ctx, nil); err != nil || locals[i].layout != nil {
			return err
		}
		return s.learnLayout(&locals[i], table, file)
	})
}

func (s *Shared) learnLayout(l *local, table *catalog.Table, file scanplan.File) error {
	name := l.path
	if storage.IsRemote(file.Path) {
		name = file.Path
	}
	f, err := footer.ReadCopy(l.path, name)
	if err == nil && table.Store.Disk.Volatile {
		l.layout = s.Layouts.Share(f)
	} else if err == nil {
		l.layout = s.Layouts.Add(file.Path, f)
	}
	return err
}

func (s *Shared) fetchChunks(ctx context.Context, held *storage.Copy, table *catalog.Table, file scanplan.File, sel selection) (*footer.Layout, error) {
	chunks, err := s.chunksOf(ctx, held, table, file)
	if err != nil {
		return nil, err
	}
	stored, err := identify(table, chunks.Layout)
	if err != nil {
		return nil, err
	}
	ranges := []storage.Range{chunks.Footer}
	for n, group := range chunks.Groups {
		read := sel.slice == nil || sel.slice.first <= n && n < sel.slice.last
		for i, column := range stored {
			if sel.footers || !sel.wants(column.ID) {
				continue
			}
			if read {
				ranges = append(ranges, group.Pages[i]...)
			}
			if read || sel.filtered { // DuckDB asks a row group's bloom filters before it looks at the row numbers.
				ranges = append(ranges, group.Indexes[i]...)
			}
		}
	}
	return chunks.Layout, held.Fetch(ctx, ranges)
}

// chunksOf fetches an object's footer, unless its chunks are known.
func (s *Shared) chunksOf(ctx context.Context, held *storage.Copy, table *catalog.Table, file scanplan.File) (*footer.Chunks, error) {
	return s.Layouts.Chunks(file.Path, func() (*footer.Footer, error) {
		return fetchFooter(ctx, held, file.Content, len(types.Leaves(table.Metadata.CurrentSchema().Fields())))
	})
}

func fetchFooter(ctx context.Context, held *storage.Copy, file scanplan.Content, leaves int) (*footer.Footer, error) {
	guess := min(footer.GuessLength(leaves, file.Rows), file.Bytes)
	if err := held.Fetch(ctx, []storage.Range{{Offset: file.Bytes - guess, Length: guess}}); err != nil {
		return nil, err
	}
	exact, err := footer.Locate(held.Path(), file.Bytes)
	if err == nil && exact.Length > guess {
		err = held.Fetch(ctx, []storage.Range{exact})
	}
	if err != nil {
		return nil, err
	}
	return footer.ReadCopy(held.Path(), file.Path)
}

// Footers reads those of files that are no table's, and returns the paths at which DuckDB can describe the files.
func (s *Scope) Footers(ctx context.Context, files []storage.File) (paths []string, footers []*footer.Footer, err error) {
	const usualLeaves = 100
	paths, footers = make([]string, len(files)), make([]*footer.Footer, len(files))
	holds := s.holdsToTheEnd()
	return paths, footers, parallel.Within(ctx, parallel.Requests, files, func(ctx context.Context, i int, file storage.File) (err error) {
		if paths[i] = file.Location; !storage.IsRemote(file.Location) {
			footers[i], err = footer.Read(file.Location)
			return err
		}
		if file.Size == 0 {
			return fault.Invalid.Errorf("%s is empty", file.Location)
		}
		held, err := holds.Add(s.Store, file.Location, file.Size)
		if err == nil {
			paths[i] = held.Path()
			footers[i], err = fetchFooter(ctx, held, scanplan.Content{Path: file.Location, Bytes: file.Size}, usualLeaves)
		}
		return err
	})
}

// isAtHand reports whether the scan can run without a download.
func (s *Scan) isAtHand() bool {
	return !slices.ContainsFunc(s.Plan.Files, func(file scanplan.File) bool { return !s.Table.Store.IsAtHand(file.Path) })
}
