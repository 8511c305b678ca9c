package hot

import (
	"context"
	"maps"
	"os"
	"time"

	"github.com/flightlake/flightlake/scanplan"
)

// sweep deletes the segments that are no longer needed, or no longer allowed. Another server may have dropped a
// table or erased rows, and all that shows of that here is that the data files are gone.
func (c *Cache) sweep(ctx context.Context) {
	c.refresh()
	c.makeRoom(0, time.Now())
	isIdle := func(since time.Time) bool { return c.Limits.MaxIdle > 0 && time.Since(since) > c.Limits.MaxIdle }
	for _, s := range c.segments() {
		if isIdle(time.Unix(0, s.lastUsed.Load())) {
			c.discard(s)
		} else if err := c.review(ctx, s); err != nil && ctx.Err() == nil {
			c.Logger.Debug("a file of the hot cache could not be compared with its table", "error", err)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.tables, func(prefix string, t *table) bool {
		isBuilt := c.building != nil && c.building.prefix == prefix
		return !isBuilt && len(t.segments) == 0 && isIdle(t.demand[rowCopy].lastRead) && isIdle(t.demand[keyIndex].lastRead)
	})
}

// review discards a segment if its table has lost most of its files, or if one of those is no longer stored.
func (c *Cache) review(ctx context.Context, s *segment) error {
	described, err := s.describe()
	if err != nil {
		c.discard(s)
		return err
	}
	name := described.Name
	c.mu.Lock()
	if t := c.tableAt(s.prefix); t.name != (Name{}) { // It may have been renamed.
		name = t.name
	}
	c.mu.Unlock()
	return c.Latest(ctx, name, func(v *Version) error {
		if v == nil || prefixOf(v.ID) != s.prefix {
			c.discard(s)
			return nil
		}
		live, stale, err := isStale(described.Files, v)
		if stale {
			c.discard(s)
			c.rebuildSoon(s, live)
		}
		return err
	})
}

// describe returns a segment's contents without loading it.
func (s *segment) describe() (contents, error) {
	if s.ready.Load() {
		return s.contents, nil
	}
	file, err := os.Open(s.path)
	if err != nil {
		return contents{}, err
	}
	defer file.Close()
	described, _, err := readContents(file, s.bytes)
	return described, err
}

// isStale also returns those of the stored files that the version still has.
func isStale(stored []storedFile, v *Version) (live []scanplan.File, stale bool, err error) {
	dead := map[fileID]bool{}
	for _, file := range stored {
		dead[file.ID] = true
	}
	var liveRows, deadRows int64
	for i, file := range v.Files {
		if id := idOf(&v.Files[i]); dead[id] {
			live, liveRows = append(live, file), liveRows+file.Rows
			delete(dead, id)
		}
	}
	for id := range dead {
		deadRows += id.Rows
	}
	if deadRows > liveRows {
		return live, true, nil
	}
	for id := range dead {
		if exists, err := v.Exists(id.Path); !exists || err != nil {
			return live, err == nil, err
		}
	}
	return live, false, nil
}

// rebuildSoon counts the live files of a discarded segment as paid for, if it was in use.
func (c *Cache) rebuildSoon(s *segment, live []scanplan.File) {
	if time.Since(time.Unix(0, s.lastUsed.Load())) > c.SweepInterval || len(live) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	d := &c.tableAt(s.prefix).demand[s.kind]
	if d.spent == nil {
		return
	}
	for i := range live {
		d.spent[live[i].Path] += s.kind.buildCost(&live[i]) + buildOverhead/time.Duration(len(live)) + 1
	}
	d.missed, d.due, d.since = buildOverhead, 0, time.Now()
	c.signal()
}
