package footer

import (
	"context"

	"github.com/flightlake/flightlake/cache"
)

const layoutCacheBytes = 32 << 20

// Layouts remembers the layouts and chunks of files, which never change.
type Layouts struct {
	byFile, byKey *cache.LRU[*Layout]
	chunks        *cache.LRU[*Chunks]
}

// NewLayouts returns an empty cache.
func NewLayouts() *Layouts {
	limits := cache.Limits{MaxBytes: layoutCacheBytes}
	return &Layouts{cache.NewLRU[*Layout](limits), cache.NewLRU[*Layout](limits), cache.NewLRU[*Chunks](limits)}
}

// Get returns the layout of the file at a location, if it is known.
func (l *Layouts) Get(location string) (*Layout, bool) { return l.byFile.Get(location) }

// Add records a file's layout, and returns the copy of it that all such files share.
func (l *Layouts) Add(location string, f *Footer) *Layout {
	shared := l.Share(f)
	l.byFile.Add(location, shared, int64(len(location))+150)
	return shared
}

// Share is Add for a file that is not worth remembering.
func (l *Layouts) Share(f *Footer) *Layout {
	layout := f.Layout()
	key := layout.Key.Value()
	shared, _ := l.byKey.Load(context.Background(), key, func() (*Layout, int64, error) { return layout, 3 * int64(len(key)), nil })
	return shared
}

// Chunks returns those of the file at a location, calling read for its footer unless they are known.
func (l *Layouts) Chunks(location string, read func() (*Footer, error)) (*Chunks, error) {
	if known, ok := l.chunks.Get(location); ok { // Not Load, which would fail all callers if the first is cancelled.
		return known, nil
	}
	f, err := read()
	if err != nil {
		return nil, err
	}
	c := f.chunks(l.Add(location, f))
	l.chunks.Add(location, c, int64(200+len(location)+len(c.Groups)*(50+100*f.meta.Schema.NumColumns())))
	return c, nil
}

// Forget drops what is known of a file.
func (l *Layouts) Forget(location string) {
	l.byFile.Remove(location)
	l.chunks.Remove(location)
}

// CacheStats describes the cache of files' layouts.
func (l *Layouts) CacheStats() cache.Stats { return l.byFile.Stats() }
