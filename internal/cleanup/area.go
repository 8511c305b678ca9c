// Package cleanup is the only place that deletes a committed table's files.
//
// A file goes only if it lies within the table's own location, no other table's location overlaps
// that, every path involved has one clear meaning, and nothing in this process can still be reading it.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"strings"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/commit"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/localio"
)

// Area is a table's location, checked to be the table's alone.
type Area struct {
	txn   *commit.Txn
	table *catalog.Table
	root  string
}

// Claim returns a table's area, or the reason why none of its files may be deleted.
func Claim(ctx context.Context, txn *commit.Txn, t *catalog.Table) (*Area, error) {
	a := &Area{txn: txn, table: t}
	if err := a.check(ctx); err != nil {
		return nil, a.doubt(err)
	}
	return a, nil
}

func (a *Area) doubt(cause error) error {
	return fault.Invalid.Errorf("table %s: no file can safely be deleted: %w", a.table.Ident, cause)
}

func (a *Area) check(ctx context.Context) (err error) {
	t := a.table
	if enabled := t.Properties().Get("gc.enabled", "true"); !strings.EqualFold(enabled, "true") {
		return fmt.Errorf("its property gc.enabled is %s", enabled)
	}
	if a.root, _, err = t.Store.Identify(t.Location()); err != nil || t.Ident.Schema == catalog.TempSchema {
		return err
	}
	if own, _, err := t.Store.Identify(t.Written()); t.Written() != "" && (err != nil || !localio.Within(own, a.root)) {
		return fmt.Errorf("its metadata file %s is outside its location %s, so it may be a copy of another table", t.Written(), t.Location())
	}
	others, err := Others(ctx, a.txn, t)
	for root, ident := range others {
		if localio.Within(root, a.root) || localio.Within(a.root, root) {
			return fmt.Errorf("its location %s overlaps that of %s", t.Location(), ident)
		}
	}
	return err
}

// Others returns all tables and views but one, by where their locations lead.
func Others(ctx context.Context, txn *commit.Txn, t *catalog.Table) (map[string]catalog.Ident, error) {
	others := map[string]catalog.Ident{}
	idents, err := catalog.Idents(ctx, txn)
	for _, ident := range idents {
		other, err := catalog.EvenIfUnreadable(txn.Table(ctx, ident))
		if err != nil {
			return nil, err
		}
		if root := Resolve(other, other.Location()); ident != t.Ident && root != "" {
			others[root] = ident
		}
	}
	return others, err
}

// Resolve returns where one of a table's locations leads when it is read, or "" if that is nowhere here.
func Resolve(t *catalog.Table, location string) string {
	path, err := t.Store.LocalPath(location)
	if err != nil || location == "" {
		return ""
	}
	name, _, _ := t.Store.Identify(path)
	return name
}

// Holds reports whether a file is in the area.
func (a *Area) Holds(location string) bool { return localio.Within(Resolve(a.table, location), a.root) }

// Files are sizes by location.
type Files map[string]int64

// Bytes adds up the sizes.
func (f Files) Bytes() (total int64) {
	for _, size := range f {
		total += size
	}
	return total
}

// own returns those candidates that are in the area, and are no other spelling of a file to keep.
func (a *Area) own(candidates, keep Files) (Files, error) {
	maps.DeleteFunc(candidates, func(location string, _ int64) bool { _, kept := keep[location]; return kept })
	names, own := map[string]bool{}, Files{}
	for location, size := range candidates {
		name, exists, err := a.table.Store.Identify(location)
		if err != nil {
			return nil, a.doubt(err)
		}
		if exists && localio.Within(name, a.root) {
			own[name], names[path.Base(location)], names[path.Base(name)] = size, true, true
		}
	}
	for location := range keep {
		if names[path.Base(location)] {
			name, _, err := a.table.Store.Identify(location)
			if err != nil {
				return nil, a.doubt(err)
			}
			delete(own, name)
		}
	}
	return own, nil
}

// Delete deletes files that the area has returned, at once.
func (a *Area) Delete(files Files) error {
	var errs []error
	for location := range files {
		if err := a.table.Store.Remove(location); err != nil && !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs[:min(len(errs), 3)]...)
}

// DeleteAfterReaders is Delete, once the queries and transactions now open have ended.
func (a *Area) DeleteAfterReaders(files Files) error {
	return a.txn.AfterReaders(a.table, files, func() error { return a.Delete(files) })
}

// list returns the files in one of the table's directories, less those that tools keep beside them.
func (a *Area) list(dirLocation string, wanted func(fs.FileInfo) bool) (Files, error) {
	files := Files{}
	err := a.table.Store.Walk(dirLocation, func(location string, info fs.FileInfo) {
		if name := info.Name(); name[0] != '.' && name[0] != '_' && name != "version-hint.text" && wanted(info) {
			files[location] = info.Size()
		}
	})
	return files, err
}
