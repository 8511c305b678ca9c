package sqlite

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/catalog"
)

// Several catalogs can share a warehouse. Each has a random ID, which starts the names of its entries in the roster,
// and it reads and removes only those. A file named after the ID says where the catalog was last opened.
const homeSuffix = ".catalog1"

type catalogHome struct {
	Path      string `json:"path"`
	Warehouse string `json:"warehouse"`
}

// ownerOf returns the ID in the name of an entry.
func ownerOf(name string) string {
	id, _, _ := strings.Cut(name, "-")
	return id
}

// home returns where the catalog was last opened. It is empty if that is not known.
func (r roster) home() (home catalogHome, err error) {
	data, err := catalog.ReadFile(r.store.Uncached(), r.location(r.id+homeSuffix))
	if errors.Is(err, fs.ErrNotExist) {
		return home, nil
	}
	if json.Unmarshal(data, &home) != nil {
		home = catalogHome{}
	}
	return home, err
}

func (r roster) writeHome() error {
	home := catalogHome{r.path, r.warehouse}
	if known, err := r.home(); err != nil || known == home {
		return err
	}
	data, err := json.Marshal(home)
	if err != nil {
		return err
	}
	return r.store.Replace(r.location(r.id+homeSuffix), data)
}

// whereabouts says where the catalog with some ID is, as seen from the file that is being opened.
type whereabouts int

const (
	missing   whereabouts = iota // It has been moved or deleted, or is on another machine.
	here                         // It was last opened at this path.
	elsewhere                    // It is another file, which still exists.
)

func (r roster) findCatalog() (whereabouts, error) {
	home, err := r.home()
	if err != nil || home.Path == "" {
		return missing, err
	}
	if inside, ok := strings.CutPrefix(home.Path, home.Warehouse+"/"); ok { // It moves with the warehouse.
		home.Path = r.warehouse + "/" + inside
	}
	theirs, err := os.Stat(home.Path)
	ours, _ := os.Stat(r.path) // If there is none, it is not the same file.
	switch {
	case home.Path == r.path || os.SameFile(theirs, ours):
		return here, nil
	case errors.Is(err, fs.ErrNotExist):
		return missing, nil
	}
	return elsewhere, nil
}

// owners returns the IDs of the catalogs that a file is, or has taken the place of.
//
// A file without an ID is new, or was last used by an earlier release. If it has tables, it is an older copy only of a
// catalog with which it shares one. If it has none, it stands for the catalog that was at its path, and a new file
// otherwise stands for those that are missing. No file stands for a catalog that exists elsewhere.
func (r roster) owners(ctx context.Context, files []string, contents catalogContents) ([]string, error) {
	ids := []string{contents.id}
	if contents.id == "" {
		ids = nil
		for _, name := range entriesIn(files) {
			ids = append(ids, ownerOf(name))
		}
		slices.Sort(ids)
	}
	found := map[whereabouts][]string{}
	for _, id := range slices.Compact(ids) {
		place, err := r.of(id).findCatalog()
		if err != nil {
			return nil, err
		}
		found[place] = append(found[place], id)
	}
	candidates := slices.Concat(found[here], found[missing])
	switch {
	case contents.id != "":
		return candidates, nil
	case hasTables(contents.state):
		return r.sharingTables(ctx, candidates, files, contents.state)
	case contents.used || len(found[here]) > 0:
		return found[here], nil
	}
	return candidates, nil
}

// sharingTables returns those of the IDs that have an entry for a directory of a state.
func (r roster) sharingTables(ctx context.Context, ids, files []string, state catalog.Pointers) (sharing []string, err error) {
	directories := directoriesOf(state)
	for _, id := range ids {
		entries, err := r.read(ctx, r.of(id).own(files))
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(entries, func(e rosterEntry) bool { return directories[e.directory()] }) {
			sharing = append(sharing, id)
		}
	}
	return sharing, nil
}

// separateFromOriginal gives a new ID to a copy of a catalog file that is used beside its original.
func (c *Catalog) separateFromOriginal(ctx context.Context) error {
	if place, err := c.roster(ctx).findCatalog(); err != nil || place != elsewhere {
		return err
	}
	// Another process may be opening the copy too, and both must end up with the same ID.
	return c.writer.QueryRowContext(ctx, "UPDATE flightlake_state SET value = iif(value = ?, ?, value) WHERE key = 'id' RETURNING value",
		c.id, rand.Text()).Scan(&c.id)
}
