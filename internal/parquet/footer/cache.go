package footer

import (
	"context"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/base/fault"
)

const layoutCacheBytes = 32 << 20

// Layouts remembers the layouts and chunks of files, which never change, and how much of each has been checked.
type Layouts struct {
	byFile *cache.LRU[*File]
	byKey  *cache.LRU[*Layout]
	chunks *cache.LRU[*Chunks]
}

// NewLayouts returns an empty cache.
func NewLayouts() *Layouts {
	limits := cache.Limits{MaxBytes: layoutCacheBytes}
	return &Layouts{cache.NewLRU[*File](limits), cache.NewLRU[*Layout](limits), cache.NewLRU[*Chunks](limits)}
}

// Get returns what is known of the file at a location, or nil.
func (l *Layouts) Get(location string) *File {
	known, _ := l.byFile.Get(location)
	return known
}

// Open returns the file at a location, whose footer can be read at a local path. An object that has been
// downloaded again has another path, and so is checked again. Size is what the table says, or zero.
func (l *Layouts) Open(location, path string, size int64) (*File, error) {
	if known := l.Get(location); known != nil && known.Path == path {
		return known, nil
	}
	f := &File{Path: path, location: location}
	chunks, err := l.Chunks(location, func() (*Footer, error) {
		f.footerChecked = true
		return ReadCopy(path, location)
	})
	if err != nil {
		return nil, err
	}
	// Other writers are known to misstate sizes. If one of our files has another, a different file has taken its place.
	if found := chunks.Footer.Offset + chunks.Footer.Length; chunks.Footer.hasSum && size > 0 && found != size {
		return nil, fault.Damaged.Errorf("the Parquet file %s has %d bytes, but its table says %d", location, found, size)
	}
	f.Layout, f.groups = chunks.Layout, int32(len(chunks.Groups))
	if chunks.hasChecksums {
		f.checked = make([]int32, len(f.Layout.Columns))
	}
	l.byFile.Add(location, f, int64(200+len(location)+len(path)+4*len(f.checked)))
	return f, nil
}

// Share returns the copy of a file's layout that all files with that layout share.
func (l *Layouts) Share(f *Footer) *Layout {
	layout := f.Layout()
	key := layout.Key.Value()
	shared, _ := l.byKey.Load(context.Background(), key, func() (*Layout, int64, error) { return layout, 3 * int64(len(key)), nil })
	return shared
}

// Add records the footer of the file at a location, so that its first reader need not decode it.
func (l *Layouts) Add(location string, f *Footer) *Chunks {
	c := f.chunks(l.Share(f))
	l.chunks.Add(location, c, int64(200+len(location)+len(c.Groups)*(70+100*f.meta.Schema.NumColumns())))
	return c
}

// Chunks returns the column chunks of the file at a location. It calls read for the footer unless they are cached.
func (l *Layouts) Chunks(location string, read func() (*Footer, error)) (*Chunks, error) {
	if known, ok := l.chunks.Get(location); ok { // Not Load, which would fail all callers if the first is cancelled.
		return known, nil
	}
	f, err := read()
	if err != nil {
		return nil, err
	}
	return l.Add(location, f), nil
}

// Uncheck makes the next reader of a file check it again.
func (l *Layouts) Uncheck(location string) { l.byFile.Remove(location) }

// Forget drops what is known of a file.
func (l *Layouts) Forget(location string) {
	l.byFile.Remove(location)
	l.chunks.Remove(location)
}

// CacheStats describes the caches of files' layouts and chunks together.
func (l *Layouts) CacheStats() cache.Stats {
	stats, chunks := l.byFile.Stats(), l.chunks.Stats()
	stats.Entries += chunks.Entries
	stats.Bytes += chunks.Bytes
	return stats
}
