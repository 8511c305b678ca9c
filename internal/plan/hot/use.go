package hot

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/scanplan"
)

// inlineCheckBytes of a segment take a few milliseconds to check. A larger one is checked in the background.
const inlineCheckBytes = 32 << 20

// Use is one statement's use of the cache. It is for one goroutine. A nil Use finds nothing.
type Use struct {
	cache *Cache
	held  []*segment
	scans []scanned
	// started is the time of the first scan.
	started time.Time
}

// scanned is some files of a scan.
type scanned struct {
	kind   kind
	name   Name
	prefix string
	files  []scanplan.File
	// hits is zero if no segment of the kind covers them.
	hits int
}

// Use returns one that the caller must Close, or nil if the cache is off.
func (c *Cache) Use() *Use {
	if c.Limits.MaxBytes <= 0 {
		return nil
	}
	return &Use{cache: c}
}

// hold returns a table's segments of a kind, each with a reference for the caller.
func (c *Cache) hold(prefix string, k kind) (held []*segment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.tables[prefix]; t != nil {
		for _, s := range t.segments {
			if s.kind == k {
				s.references.Add(1)
				held = append(held, s)
			}
		}
	}
	return held
}

// segmentsOf returns those that can serve a table now, the largest first. They stay until the statement ends.
func (u *Use) segmentsOf(ctx context.Context, t *Table, k kind) (usable []*segment) {
	c := u.cache
	for _, s := range c.hold(prefixOf(t.ID), k) {
		u.held = append(u.held, s)
		switch {
		case !s.isUnchanged():
			c.discard(s)
		case !s.ready.Load() && s.bytes > inlineCheckBytes:
			s.lastUsed.Store(time.Now().UnixNano())
			c.signal()
		case (s.ready.Load() || c.load(ctx, s)) && s.fits(t):
			usable = append(usable, s)
		}
	}
	slices.SortFunc(usable, func(a, b *segment) int { return cmp.Compare(b.bytes, a.bytes) })
	return usable
}

// Part is those files of a scan that one segment covers.
type Part struct {
	Files   []scanplan.File
	segment *segment
	// numbers has each file's place in the segment.
	numbers []int
}

// divide gives each file to the first segment that covers it. It returns the others too.
func divide(segments []*segment, files []scanplan.File) (parts []Part, missed []scanplan.File) {
	for _, s := range segments {
		part := Part{segment: s, Files: make([]scanplan.File, 0, min(len(files), len(s.Files)))}
		missed = nil
		for i := range files {
			if number := s.numberOf(&files[i]); number >= 0 {
				part.Files, part.numbers = append(part.Files, files[i]), append(part.numbers, number)
			} else {
				missed = append(missed, files[i])
			}
		}
		if len(part.Files) > 0 {
			parts = append(parts, part)
		}
		files = missed
	}
	return parts, files
}

// Split returns the files of a scan that have copies, by segment, and the cold ones.
func (u *Use) Split(ctx context.Context, t *Table, files []scanplan.File) (parts []Part, cold []scanplan.File) {
	if u == nil || t == nil || len(files) == 0 {
		return nil, files
	}
	return divide(u.segmentsOf(ctx, t, rowCopy), files)
}

// NoteScan records that the statement reads files, as Split has divided them.
func (u *Use) NoteScan(t *Table, parts []Part, cold []scanplan.File) {
	if u == nil || t == nil {
		return
	}
	for _, part := range parts {
		part.segment.lastUsed.Store(time.Now().UnixNano())
		u.note(scanned{kind: rowCopy, files: part.Files, hits: len(part.Files)}, t)
	}
	u.note(scanned{kind: rowCopy, files: cold}, t)
}

func (u *Use) note(scan scanned, t *Table) {
	if len(scan.files)+scan.hits == 0 {
		return
	}
	if u.scans == nil {
		u.started = time.Now()
	}
	scan.name, scan.prefix = t.Name, prefixOf(t.ID)
	u.scans = append(u.scans, scan)
}

// Blame reports whether an error came from reading a damaged copy. It then discards the copies that the statement
// used, so that it can run again.
func (u *Use) Blame(err error) (blamed bool) {
	if u == nil || err == nil {
		return false
	}
	for _, s := range u.held {
		// DuckDB does not say in which file a checksum is wrong. A user's own error() has a class, which these lack.
		if s.kind == rowCopy && fault.KindOf(err) == "" && (strings.Contains(err.Error(), "Corrupt database file") || strings.Contains(err.Error(), s.path)) {
			u.cache.Logger.Warn("a file of the hot cache may be damaged, and is deleted", "path", s.path, "error", err)
			u.cache.discard(s)
			blamed = true
		}
	}
	return blamed
}

// Close ends the use, once DuckDB has stopped. What the statement spent on its files counts towards copying them.
func (u *Use) Close() {
	if u == nil {
		return
	}
	for _, s := range u.held {
		u.cache.release(s)
	}
	if u.scans != nil {
		u.cache.credit(u.scans, time.Since(u.started)*time.Duration(runtime.GOMAXPROCS(0)))
	}
}
