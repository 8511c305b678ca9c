package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/fault"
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
	cached, err := m.cache.Load(location, func() (_ *Table, size int64, err error) {
		defer fault.Recover(&err)
		file, err := m.store.Open(location)
		if err != nil {
			return nil, 0, err
		}
		data, err := io.ReadAll(file)
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, 0, err
		}
		metadata, err := table.ParseMetadataBytes(data)
		if err != nil {
			return nil, 0, err
		}
		return &Table{Metadata: metadata, Schema: metadata.CurrentSchema()}, decodedPerByte * int64(len(data)), nil
	})
	if err != nil {
		return nil, fmt.Errorf("table %s: read %s: %w", ident, location, err)
	}
	return &Table{Ident: ident, Version: location, Metadata: cached.Metadata, Schema: cached.Schema, Store: m.store}, nil
}

// write stores the next version of a swap, and returns its location.
func (m metadataFiles) write(swap Swap) (string, error) {
	data, err := json.Marshal(swap.Next.Metadata)
	if err != nil {
		return "", err
	}
	number := 0
	if digits, _, ok := strings.Cut(path.Base(swap.baseVersion()), "-"); ok {
		if previous, err := strconv.Atoi(digits); err == nil {
			number = previous + 1
		}
	}
	location := MetadataLocation(swap.Next, fmt.Sprintf("%05d-%s.metadata.json", number, uuid.New()))
	if err := m.store.WriteFile(location, data); err != nil {
		return "", err
	}
	m.cache.Add(location, swap.Next, decodedPerByte*int64(len(data)))
	return location, nil
}

// MetadataLocation returns the location of a file in a table's metadata directory.
func MetadataLocation(t *Table, name string) string {
	return strings.TrimSuffix(t.Metadata.Location(), "/") + "/metadata/" + name
}

// DataLocation returns the location of a table's data directory.
func DataLocation(t *Table) string { return strings.TrimSuffix(t.Metadata.Location(), "/") + "/data" }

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
	for _, dir := range []string{DataLocation(t), MetadataLocation(t, ""), t.Metadata.Location()} {
		_ = t.Store.Remove(dir) // It fails, as it should, if anything is left in it.
	}
}
