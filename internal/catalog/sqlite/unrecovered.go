package sqlite

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/storage"
)

// maxSearchDepth ends the search for metadata in a warehouse whose links form a loop.
const maxSearchDepth = 8

// unrecovered returns the last metadata file in each directory of the warehouse that neither a state nor another catalog has.
func (r roster) unrecovered(ctx context.Context, state catalog.Pointers) ([]string, error) {
	files, err := r.list()
	if err != nil {
		return nil, err
	}
	others, err := r.read(ctx, slices.DeleteFunc(entriesIn(files), func(name string) bool { return ownerOf(name) == r.id }))
	if err != nil {
		return nil, err
	}
	known := directoriesOf(state)
	for _, entry := range others {
		known[entry.directory()] = true
	}
	var found []string
	level := []string{storage.Location(r.warehouse)}
	for range maxSearchDepth {
		last, below := make([]string, len(level)), make([][]string, len(level))
		if err := parallel.Within(ctx, parallel.Requests, level, func(_ context.Context, i int, dir string) (err error) {
			if !known[dir] {
				last[i], below[i], err = r.search(dir)
			}
			return err
		}); err != nil {
			return nil, err
		}
		found = append(found, slices.DeleteFunc(last, func(file string) bool { return file == "" })...)
		level = slices.Concat(below...)
	}
	slices.Sort(found)
	return found, nil
}

// search returns a directory's metadata file with the highest number, if it has any, and the directories to search next.
func (r roster) search(dir string) (last string, below []string, err error) {
	files, directories, err := r.store.Children(dir)
	if errors.Is(err, fs.ErrPermission) { // It is somebody else's.
		return "", nil, nil
	}
	for _, name := range files {
		if catalog.FileNumber(name) > catalog.FileNumber(last) {
			last = dir + "/" + name
		}
	}
	for _, name := range directories {
		isTableData := name == "data" && slices.Contains(directories, "metadata") && tableDirectory.MatchString(path.Base(dir))
		if !isTableData {
			below = append(below, dir+"/"+name)
		}
	}
	return last, below, err
}
