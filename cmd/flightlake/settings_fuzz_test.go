package main

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// It only parses, so no setting takes effect.
func FuzzSettingsFile(f *testing.F) {
	f.Add("memory_limit: 50%\nthreads: 2\nallow_path: [a, b]\ncatalog_property: {k: v}\nquery_timeout: 1m\n")
	f.Add("users:\n  - {name: a, role: reader, hash: x, schemas: {db: writer}}\n")
	f.Add("password: &p 0123\nuser: *p\nmemory_limt: ~\n")
	f.Add("1.5GiB")
	path := filepath.Join(f.TempDir(), "settings.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		if _, err := parseArgs(new(commands), []string{"--config", path, "config"}, streams{out: io.Discard, err: io.Discard}); err != nil {
			require.NotContains(t, err.Error(), "runtime error")
		}
		var bytes, again size
		if bytes.UnmarshalText([]byte(text)) == nil && bytes < 1<<53 { // Beyond that, a size is read as a float.
			require.NoError(t, again.UnmarshalText([]byte(bytes.String())))
			require.Equal(t, bytes, again)
		}
	})
}
