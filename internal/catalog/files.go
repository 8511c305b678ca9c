package catalog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/localio"
	"github.com/flightlake/flightlake/internal/types"
)

const (
	metadataCacheBytes = 64 << 20
	// decodedPerByte is roughly the memory that a byte of metadata JSON takes once parsed.
	decodedPerByte = 3
)

// metadataFiles reads and writes metadata files, which never change and so are cached.
type metadataFiles struct {
	store Store
	cache *cache.LRU[*Table]
}

func newMetadataFiles(store Store) metadataFiles {
	return metadataFiles{store, cache.NewLRU[*Table](cache.Limits{MaxBytes: metadataCacheBytes})}
}

func (m metadataFiles) read(ident Ident, location string) (*Table, error) {
	cached, err := m.cache.Load(location, func() (*Table, int64, error) { return decode(m.store, location) })
	if err != nil {
		return nil, &Unreadable{&Table{Ident: ident, Version: location, Store: m.store}, err}
	}
	return &Table{Ident: ident, Version: location, Metadata: cached.Metadata, View: cached.View, Schema: cached.Schema, Store: m.store}, nil
}

// Read reads a metadata file that no catalog need know.
func Read(store Store, ident Ident, location string) (*Table, error) {
	return newMetadataFiles(store).read(ident, location)
}

// write stores the next version of a swap, and returns its location.
func (m metadataFiles) write(swap Swap) (string, error) {
	var metadata any = swap.Next.Metadata
	if swap.Next.View != nil {
		metadata = swap.Next.View
	}
	data, err := json.Marshal(metadata)
	if err != nil {
		return "", err
	}
	location := MetadataLocation(swap.Next, NextFileName(cmp.Or(swap.Next.parent, swap.baseVersion())))
	if err := m.store.WriteFile(location, types.ExposeDefaults(data)); err != nil {
		return "", err
	}
	m.cache.Add(location, swap.Next, decodedPerByte*int64(len(data)))
	return location, nil
}

var numberedFile = regexp.MustCompile(`^v?(\d+)(-.*)?(\.gz)?\.metadata\.json(\.gz)?$`)

// FileNumber returns the number in the name of a metadata file, or -1 if it has none.
func FileNumber(location string) int {
	if match := numberedFile.FindStringSubmatch(path.Base(location)); match != nil {
		if number, err := strconv.Atoi(match[1]); err == nil {
			return number
		}
	}
	return -1
}

// NextFileName names the metadata file that follows the one at a location, which may be "".
func NextFileName(previous string) string {
	return fmt.Sprintf("%05d-%s.metadata.json", FileNumber(previous)+1, uuid.New())
}

// MetadataLocation returns the location of a file in a table's metadata directory.
func MetadataLocation(t *Table, name string) string {
	return t.Location() + "/metadata/" + name
}

// DataLocation returns the location of a table's data directory.
func DataLocation(t *Table) string { return t.Location() + "/data" }

// newDirectory names a table's directory for people to recognise. The random part keeps a later
// table of the same name from ever sharing it.
func newDirectory(root string, ident Ident) string {
	short := func(name string) string {
		plain := types.PlainName(name)
		return plain[:min(len(plain), 64)]
	}
	unique := strings.ReplaceAll(uuid.NewString(), "-", "")[16:]
	return localio.Location(filepath.Join(root, short(ident.Schema), short(ident.Name)+"-"+unique))
}

// Discard deletes new files that will never be committed. One that cannot be deleted stays as an
// orphan, which harms no reader.
func Discard(store Store, files []iceberg.DataFile) {
	for _, file := range files {
		_ = store.Remove(file.FilePath())
	}
}

// RemoveEmptyDirectories tidies up after a table that is gone, or never came to be.
func RemoveEmptyDirectories(t *Table) {
	for _, dir := range []string{DataLocation(t), MetadataLocation(t, ""), t.Location()} {
		_ = t.Store.Remove(dir) // It fails, as it should, if anything is left in it.
	}
}
