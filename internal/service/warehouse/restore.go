package warehouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/catalog/sqlite"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/internal/table/verify"
)

// Restore makes the warehouse from a backup, and checks each file as it copies it. After an error the directory is empty again.
func (p Place) Restore(ctx context.Context, backup string) (tables int, err error) {
	r := restoration{store: p.Store.Until(ctx), backup: backup}
	if found, err := r.store.IsFile(join(backup, catalogFile)); err != nil {
		return 0, err
	} else if !found {
		return 0, fault.NotFound.Errorf("%s has no %s, so it is no backup, or one that did not finish", backup, catalogFile)
	}
	if _, err := os.Stat(p.Catalog); err == nil {
		return 0, fault.AlreadyExists.Errorf("there is already a catalog at %s; restore into a new directory", p.Catalog)
	}
	if r.listed, err = readChecksums(r.store, backup); err != nil {
		return 0, err
	}
	to, err := p.newDestination(ctx, p.Dir, backup)
	if err != nil {
		return 0, err
	}
	// The local cluster directory can outlive a warehouse in an object store. Its sync groups would resume from later
	// rows than the backup has.
	if _, err := os.Stat(p.ClusterDir); err == nil {
		return 0, fault.AlreadyExists.Errorf("%s is left from an earlier warehouse at %s; remove it, or restore to another place", p.ClusterDir, p.Dir)
	}
	// The catalog has a temporary name until its paths are rewritten, so that no server can start on half a warehouse.
	partial := p
	partial.Catalog += ".partial"
	removeCatalog(partial.Catalog) // A restore that was killed may have left one.
	defer removeCatalog(partial.Catalog)
	if tables, err = r.fill(ctx, partial, to); err == nil {
		err = p.Store.Move(ctx, partial.Catalog, p.Catalog)
	}
	if err != nil {
		return 0, errors.Join(err, to.empty())
	}
	return tables, nil
}

func removeCatalog(path string) {
	for _, suffix := range []string{"", "-wal", "-shm"} {
		_ = os.Remove(path + suffix) // One that stays fails the next copy to that path.
	}
}

// restoration is a backup with its list of checksums, which may be nil.
type restoration struct {
	store  storage.Store
	backup string
	listed map[string]checksum
}

// fill brings the catalog and then the tables to a place, whose directory is the destination.
func (r restoration) fill(ctx context.Context, p Place, to *destination) (int, error) {
	if err := download(ctx, r.store, join(r.backup, catalogFile), p.Catalog, r.checker(ctx, catalogFile)); err != nil {
		return 0, err
	}
	// A backup has the version of its catalog. The copy is asked, since opening a catalog may write to it.
	if _, _, err := sqlite.Contents(ctx, p.Catalog); err != nil {
		return 0, fmt.Errorf("the backup %s: %w", r.backup, err)
	}
	sizes, err := r.files()
	if err != nil {
		return 0, err
	}
	// Let a copy that has begun finish even if another fails, so that no upload arrives after the clean-up.
	if err := parallel.Within(ctx, copiesAtOnce, slices.Sorted(maps.Keys(sizes)), func(_ context.Context, _ int, name string) error {
		return to.copy(ctx, join(r.backup, name), name, sizes[name], r.checker(ctx, name))
	}); err != nil {
		return 0, err
	}
	return p.adopt(ctx, func(name string) bool {
		_, copied := sizes[name]
		return copied
	})
}

// files returns the sizes of the tables' files, by their paths within the backup.
func (r restoration) files() (sizes map[string]int64, err error) {
	sizes = map[string]int64{}
	for name, sum := range r.listed {
		sizes[name] = sum.Bytes
	}
	if r.listed == nil {
		err = r.store.Walk(r.backup, func(file storage.File) {
			name, _, _ := nameInCopy(r.backup, file.Location) // A location from a listing is well formed.
			sizes[name] = file.Size
		})
	}
	maps.DeleteFunc(sizes, func(name string, _ int64) bool {
		top, _, _ := strings.Cut(name, "/")
		return name == catalogFile || top == deletionsDir || top == sqlite.RosterDir
	})
	return sizes, err
}

// checker returns the check for a local copy of one of the backup's files.
func (r restoration) checker(ctx context.Context, name string) func(path string) error {
	return func(path string) (err error) {
		// Without a list, the directory may hold anything, so only what looks like a table's file is checked.
		if want, listed := r.listed[name]; listed {
			var sum checksum
			if sum, err = checksumOf(path); err == nil && sum != want {
				err = fault.Damaged.Errorf("it does not match its entry in %s: it has %d bytes, and had %d", checksumsFile, sum.Bytes, want.Bytes)
			}
		} else if name == catalogFile || slices.Contains([]string{".parquet", ".puffin", ".avro"}, filepath.Ext(name)) {
			_, err = verify.File(ctx, r.store, path, 0)
		}
		if err != nil {
			return fmt.Errorf("the backup's file %s: %w", join(r.backup, name), err)
		}
		return nil
	}
}
