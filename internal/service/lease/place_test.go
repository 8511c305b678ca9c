package lease

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAStateWithoutAPlaceContinuesUnlessItWasRelocated(t *testing.T) {
	dir := t.TempDir()
	term := &Term{store: &lockStore{dir: dir}}
	here, err := term.Place()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "sync.json"), []byte("{}"), 0o600))
	require.True(t, term.Continues(here, Place{}))
	require.NoError(t, NoteRelocation(dir))
	require.False(t, term.Continues(here, Place{}))
}

func TestACopyOfHardLinksIsNoRename(t *testing.T) {
	original, copied := &lockStore{dir: t.TempDir()}, &lockStore{dir: t.TempDir()}
	earlier, err := (&Term{store: original}).Place()
	require.NoError(t, err)
	require.NoError(t, os.Link(filepath.Join(original.dir, placeFile), filepath.Join(copied.dir, placeFile)))
	term := &Term{store: copied}
	here, err := term.Place()
	require.NoError(t, err)
	require.False(t, term.Continues(here, earlier))
	require.NoError(t, os.RemoveAll(original.dir))
	require.True(t, term.Continues(here, earlier))
}
