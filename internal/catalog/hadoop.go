package catalog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/storage"
)

const (
	// HintFile is in a table's metadata directory, and has the number of a recent version.
	HintFile = "version-hint.text"
	// schemaMark keeps an empty schema in being where there are no directories.
	schemaMark = ".schema"
)

// hadoop is a catalog of directories: schema/table/metadata/vN.metadata.json, where the highest N is
// current. A commit is the creation of the next file, which only one writer can win.
type hadoop struct {
	root  string
	store storage.Store
	files metadataFiles
}

// OpenHadoop returns the catalog whose schemas are the directories of a warehouse.
func OpenHadoop(warehouse string, store storage.Store) Lake {
	files := newMetadataFiles(store)
	return &external{service: &hadoop{warehouse, store, files}, abilities: Abilities{Name: "Hadoop", ByDirectory: true}, files: files}
}

func (h *hadoop) close() error { return nil }

func isDirectoryName(name string) bool {
	return name != "" && name[0] != '.' && !strings.ContainsAny(name, "/\x00")
}

func (h *hadoop) directory(names ...string) (string, error) {
	if i := slices.IndexFunc(names, func(name string) bool { return !isDirectoryName(name) }); i >= 0 {
		return "", fault.Invalid.Errorf("in a Hadoop catalog %q cannot be a name, since it starts with a dot or has a slash", names[i])
	}
	return storage.Location(h.root + "/" + strings.Join(names, "/")), nil
}

func (h *hadoop) schemas(context.Context) ([]string, error) {
	_, dirs, err := h.store.Children(h.root)
	return slices.DeleteFunc(dirs, func(name string) bool { return !isDirectoryName(name) }), err
}

func (h *hadoop) tables(ctx context.Context, schema string) (map[string]bool, error) {
	dir, err := h.directory(schema)
	if err != nil {
		return nil, err
	}
	_, names, err := h.store.Children(dir)
	if err != nil {
		return nil, err
	}
	present := make([]bool, len(names))
	err = parallel.Within(ctx, parallel.Requests, names, func(_ context.Context, i int, name string) error {
		location, _, err := h.current(dir + "/" + name)
		present[i] = location != ""
		return err
	})
	tables := map[string]bool{}
	for i, name := range names {
		if present[i] && isDirectoryName(name) {
			tables[name] = false
		}
	}
	return tables, err
}

// versions returns the locations of a table's numbered files, the oldest first.
func (h *hadoop) versions(dir string) (locations []string, err error) {
	names, _, err := h.store.Children(dir + "/metadata")
	for _, name := range names {
		if name[0] == 'v' && FileNumber(name) >= 0 {
			locations = append(locations, dir+"/metadata/"+name)
		}
	}
	slices.SortFunc(locations, func(a, b string) int { return cmp.Compare(FileNumber(a), FileNumber(b)) })
	return locations, err
}

// current returns the location of a table's current version, or "", and its content.
func (h *hadoop) current(dir string) (location string, data []byte, err error) {
	hint, _ := ReadFile(h.store, dir+"/metadata/"+HintFile) // Without one the directory is listed.
	number, hintErr := strconv.Atoi(strings.TrimSpace(string(hint)))
	for ; hintErr == nil; number++ {
		next, content, err := h.read(dir, number)
		if err != nil || next == "" && location != "" {
			return location, data, err
		} else if next == "" {
			break
		}
		location, data = next, content
	}
	all, err := h.versions(dir)
	if err != nil || len(all) == 0 {
		return "", nil, err
	}
	return h.read(dir, FileNumber(all[len(all)-1]))
}

func (h *hadoop) read(dir string, number int) (location string, data []byte, err error) {
	for _, suffix := range []string{".metadata.json", ".gz.metadata.json"} {
		location = fmt.Sprint(dir, "/metadata/v", number, suffix)
		if data, err = ReadFile(h.store, location); !errors.Is(err, fs.ErrNotExist) {
			return location, data, err
		}
	}
	return "", nil, nil
}

func (h *hadoop) load(ctx context.Context, ident Ident) (*Table, error) {
	return parallel.UnlessCancelled(ctx, func() (*Table, error) { return h.find(ctx, ident) })
}

func (h *hadoop) find(ctx context.Context, ident Ident) (*Table, error) {
	if !isDirectoryName(ident.Schema) || !isDirectoryName(ident.Name) {
		return nil, nil
	}
	dir, _ := h.directory(ident.Schema, ident.Name)
	location, data, err := h.current(dir)
	if location == "" || err != nil {
		return nil, err
	}
	digest := sha256.Sum256(data) // A later table of this name has the same locations.
	return h.files.parse(ctx, ident, location, string(digest[:]), func() ([]byte, error) { return data, nil })
}

func (h *hadoop) place(_ context.Context, ident Ident, _ table.Metadata) (Place, error) {
	dir, err := h.directory(ident.Schema, ident.Name)
	return Place{Location: dir, Store: h.store}, err
}

func (h *hadoop) createSchema(_ context.Context, name string) error {
	dir, err := h.directory(name)
	if err != nil {
		return err
	}
	if err = h.store.Create(dir+"/"+schemaMark, nil); errors.Is(err, fs.ErrExist) {
		return ErrStale
	}
	return err
}

func (h *hadoop) dropSchema(_ context.Context, name string) error {
	dir, err := h.directory(name)
	if err != nil {
		return err
	}
	var other string
	if err := h.store.Walk(dir, func(file storage.File) {
		if file.Name() != schemaMark {
			other = file.Location
		}
	}); err != nil {
		return err
	}
	if other != "" {
		return fault.Invalid.Errorf("schema %s still has the file %s", name, other)
	}
	if err := h.store.Remove(dir + "/" + schemaMark); err != nil {
		return err
	}
	return h.removeEmpty(dir)
}

// removeEmpty is also for object stores, some of which keep directories.
func (h *hadoop) removeEmpty(dir string) error {
	_, children, err := h.store.Children(dir)
	for _, child := range children {
		err = cmp.Or(err, h.removeEmpty(dir+"/"+child))
	}
	return cmp.Or(err, h.store.Remove(dir+"/"))
}

func (h *hadoop) rename(context.Context, *Table, Ident) error { return errors.ErrUnsupported }

func (h *hadoop) swap(ctx context.Context, swaps []Swap) error {
	swap := swaps[0]
	dir, err := h.directory(swap.Ident.Schema, swap.Ident.Name)
	if err != nil {
		return err
	}
	// The next number may be free although the table has been dropped, or has moved far ahead.
	now, err := EvenIfUnreadable(h.load(ctx, swap.Ident))
	if err != nil {
		return err
	} else if !SameVersion(now, swap.Base) {
		return ErrStale
	}
	if swap.Next == nil {
		return h.drop(dir)
	}
	wanted, wantedErr := storage.Resolve(dir)
	if located, err := storage.Resolve(swap.Next.Location()); errors.Join(wantedErr, err) != nil || located != wanted {
		return fault.Invalid.Errorf("in a Hadoop catalog the location of table %s must be %s", swap.Ident, dir)
	}
	data, err := Encode(swap.Next)
	if err != nil {
		return err
	}
	number := max(FileNumber(swap.baseVersion()), 0) + 1
	location := fmt.Sprint(dir, "/metadata/v", number, ".metadata.json")
	if err := h.store.Create(location, data); err != nil {
		switch found, readErr := ReadFile(h.store, location); {
		case readErr != nil || bytes.Equal(found, data) && !storage.IsRemote(location): // A local file may not be synced.
			return fault.OutcomeUnknown.Errorf("commit to the catalog: %w", err)
		case !bytes.Equal(found, data):
			return ErrStale
		}
	}
	_ = h.store.Replace(dir+"/metadata/"+HintFile, []byte(strconv.Itoa(number))) // Readers look past an old one.
	return nil
}

// drop deletes the current version last, so that the table never goes back to an earlier one.
func (h *hadoop) drop(dir string) error {
	all, err := h.versions(dir)
	if err != nil || len(all) == 0 {
		return cmp.Or(err, ErrStale)
	}
	current := all[len(all)-1]
	all[len(all)-1] = dir + "/metadata/" + HintFile
	if err := h.store.RemoveAll(all); err != nil {
		return err
	}
	if err := h.store.Remove(current); err != nil {
		return fault.OutcomeUnknown.Errorf("commit to the catalog: %w", err)
	}
	return nil
}
