package engine

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/service/lease"
	"github.com/flightlake/flightlake/internal/storage/localio"
)

// key returns the ClusterKey or else, for a server, the one in its directory, which the first to start there makes.
func (c *Config) key() (auth.Key, error) {
	key := cmp.Or(c.ClusterKey, rand.Text())
	if c.ClusterKey != "" || c.Sync == nil {
		return auth.Key(key), nil
	}
	path := filepath.Join(c.Sync.Dir, "key")
	stored, err := os.ReadFile(path)
	if err != nil && c.ReadOnly {
		return auth.Key(key), nil
	} else if errors.Is(err, fs.ErrNotExist) {
		if err = lease.MakeDir(c.Sync.Dir); err == nil {
			err = localio.FS{}.Publish(localio.Location(path), []byte(key+"\n"), os.Link)
		}
		if err == nil || errors.Is(err, fs.ErrExist) {
			stored, err = os.ReadFile(path)
		}
	}
	key = strings.TrimSpace(string(stored))
	if err != nil {
		return "", fmt.Errorf("keep the server's key: %w; or set cluster_key", err)
	} else if len(key) < auth.MinKeyBytes {
		return "", fault.Invalid.Errorf("%s is too short to be a key; delete it for a new one, or set cluster_key", path)
	}
	return auth.Key(key), nil
}
