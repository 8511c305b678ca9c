package warehouse

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/storage"
)

const (
	// checksumsFile lists a backup's other files. It also covers those with no checksum of their own: the
	// catalog, metadata files and the files of other engines. Backups of earlier releases lack it.
	checksumsFile    = "checksums.json"
	checksumsVersion = 1
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type checksums struct {
	Version int `json:"version"`
	// Files are by their paths within the backup.
	Files map[string]checksum `json:"files"`
}

// checksum is that of the bytes written to it.
type checksum struct {
	Bytes  int64  `json:"bytes"`
	CRC32C uint32 `json:"crc32c"`
}

func (c *checksum) Write(data []byte) (int, error) {
	c.Bytes += int64(len(data))
	c.CRC32C = crc32.Update(c.CRC32C, castagnoli, data)
	return len(data), nil
}

func checksumOf(path string) (sum checksum, err error) {
	file, err := os.Open(path)
	if err != nil {
		return sum, err
	}
	_, err = io.Copy(&sum, file)
	return sum, errors.Join(err, file.Close())
}

func writeChecksums(store storage.Store, backup string, files map[string]checksum) error {
	data, err := json.Marshal(checksums{checksumsVersion, files})
	if err != nil {
		return err
	}
	return store.Replace(join(backup, checksumsFile), data)
}

// readChecksums returns nil for a backup that has none.
func readChecksums(store storage.Store, backup string) (map[string]checksum, error) {
	path := join(backup, checksumsFile)
	data, err := catalog.ReadFile(store.Uncached(), path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var list checksums
	if err = json.Unmarshal(data, &list); err == nil && list.Version > checksumsVersion {
		return nil, fault.Unsupported.Errorf("%s has version %d, from a newer flightlake; this one reads up to %d", path, list.Version, checksumsVersion)
	}
	if _, listed := list.Files[catalogFile]; err == nil && !listed {
		err = fmt.Errorf("it does not list %s", catalogFile)
	}
	for name := range list.Files {
		if !filepath.IsLocal(name) {
			err = fmt.Errorf("it lists %q, which is not in the backup", name)
		}
	}
	if err != nil {
		return nil, fault.Damaged.Errorf("%s is damaged: %w; remove it to restore with only the files' own checksums", path, err)
	}
	return list.Files, nil
}
