package localio_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/storage/localio"
)

func TestPathsAreLiteral(t *testing.T) {
	for _, path := range []string{"/a b/é", "/a%20b/c#d?e"} {
		for _, location := range []string{localio.Location(path), "file:" + path, "file://" + path, path} {
			got, err := localio.Path(location)
			require.NoError(t, err)
			require.Equal(t, path, got)
		}
	}
	_, err := localio.Path("s3://bucket/key")
	require.ErrorIs(t, err, fault.Unsupported)
	require.True(t, localio.Within("/a/b", "/a") && localio.Within("/a", "/a") && localio.Within("/a", "/"))
	require.False(t, localio.Within("/ab", "/a"))
}

func TestAFileIsNeverReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "%41", "file")
	require.NoError(t, localio.FS{}.WriteFile("file://"+path, []byte("first")))
	require.ErrorIs(t, localio.FS{}.WriteFile(path, []byte("second")), fs.ErrExist)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "first", string(content))
}

func TestOnlyAbandonedScratchIsReclaimed(t *testing.T) {
	parent := t.TempDir()
	live, err := localio.NewScratch(parent)
	require.NoError(t, err)
	abandoned, foreign := live.Dir+"-dead", filepath.Join(parent, "other")
	for _, dir := range []string{abandoned, foreign} {
		require.NoError(t, localio.FS{}.WriteFile(filepath.Join(dir, "file"), nil))
	}
	second, err := localio.NewScratch(parent)
	require.NoError(t, err)
	require.NoDirExists(t, abandoned)
	require.DirExists(t, foreign)
	require.DirExists(t, live.Dir)
	require.NoError(t, second.Close())
	require.NoError(t, live.Close())
	require.NoDirExists(t, live.Dir)
}
