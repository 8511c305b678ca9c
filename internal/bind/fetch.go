package bind

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/footer"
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
	if err := parallel.Each(ctx, unknown, func(_, i int) error { return s.learnLayout(&locals[i], files[i]) }); err != nil || remote == nil {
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
		return s.learnLayout(&locals[i], file)
	})
}

func (s *Shared) learnLayout(l *local, file scanplan.File) error {
	name := l.path
	if storage.IsRemote(file.Path) {
		name = file.Path
	}
	f, err := footer.ReadCopy(l.path, name)
	if err == nil {
		l.layout = s.Layouts.Add(file.Path, f)
	}
	return err
}

func (s *Shared) fetchChunks(ctx context.Context, held *storage.Copy, table *catalog.Table, file scanplan.File, sel selection) (*footer.Layout, error) {
	chunks, err := s.chunksOf(ctx, held, table, file)
	if err != nil {
		return nil, err
	}
	stored, err := chunks.Layout.Identified(table.Metadata.NameMapping)
	if err != nil {
		return nil, err
	}
	ranges, groups := []storage.Range{chunks.Footer}, chunks.Groups
	if sel.footers {
		groups = nil
	} else if sel.slice != nil {
		groups = groups[sel.slice.first:sel.slice.last]
	}
	for _, group := range groups {
		for i, column := range stored {
			if sel.wants(column.ID) {
				ranges = append(ranges, group.Columns[i]...)
			}
		}
	}
	return chunks.Layout, held.Fetch(ctx, ranges)
}

// chunksOf fetches an object's footer, unless its chunks are known.
func (s *Shared) chunksOf(ctx context.Context, held *storage.Copy, table *catalog.Table, file scanplan.File) (*footer.Chunks, error) {
	return s.Layouts.Chunks(file.Path, func() (*footer.Footer, error) {
		guess := min(footer.GuessLength(len(types.Leaves(table.Metadata.CurrentSchema().Fields())), file.Rows), file.Bytes)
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
	})
}

// isAtHand reports whether the scan can run without a download.
func (s *Scan) isAtHand() bool {
	return !slices.ContainsFunc(s.Plan.Files, func(file scanplan.File) bool { return !s.Table.Store.IsAtHand(file.Path) })
}
