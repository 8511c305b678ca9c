package hot

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/flightlake/flightlake/scanplan"
)

// Files are admitted once reading them has cost about what building a segment for them would. Whatever comes next,
// that spends at most twice what hindsight would have. The costs below are processor time, and need only be rough.

const (
	// buildOverhead is the cost of an empty segment, and scanOverhead that of a scan of Parquet before its first file.
	buildOverhead = 100 * time.Millisecond
	scanOverhead  = 500 * time.Microsecond
	openCost      = 150 * time.Microsecond
	// mergeRatio keeps a table's segments few: a new one takes in each that is not this many times larger.
	mergeRatio = 8
)

// readCost is that of decoding all of a file. No scan is charged more for it, however long the statement took.
func readCost(file *scanplan.File) time.Duration { return time.Duration(8*file.Bytes + 10*file.Rows) }

func (k kind) buildCost(file *scanplan.File) time.Duration {
	if k == keyIndex {
		return 2*openCost + time.Duration(150*file.Rows)
	}
	return 2*openCost + time.Duration(50*file.Bytes+100*file.Rows)
}

// guessBytes returns the space that a file is likely to take in a segment.
func (k kind) guessBytes(file *scanplan.File) int64 {
	if k == keyIndex {
		return entryBytes * file.Rows
	}
	return file.Bytes * 3 / 2
}

// demand is how much a table's files have been read, for one kind of segment.
type demand struct {
	// spent has, by path, what reading each file has cost, or would have without a segment.
	spent map[string]time.Duration
	// missed is the part of that for files in no segment. The table is looked at again when it reaches due.
	missed, due time.Duration
	// since is the time of the first miss after the last build, and lastRead that of any scan.
	since, lastRead time.Time
	// growth, unless zero, is how many times larger than guessed the last segment came out.
	growth float64
}

// credit shares the processor time that a statement may have taken among the files of its scans.
func (c *Cache) credit(scans []scanned, took time.Duration) {
	var most time.Duration
	for _, scan := range scans {
		for i := range scan.files {
			most += readCost(&scan.files[i])
		}
	}
	share, now := min(float64(took)/float64(most+1), 1), time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, scan := range scans {
		t := c.tableAt(scan.prefix)
		d, files := &t.demand[scan.kind], scan.files
		t.name, d.lastRead = scan.name, now
		if d.spent == nil {
			d.spent = map[string]time.Duration{}
		}
		var total time.Duration
		for i := range files {
			cost := scanOverhead/time.Duration(len(files)) + openCost + time.Duration(share*float64(readCost(&files[i])))
			d.spent[files[i].Path] += cost
			total += cost
		}
		c.stats[scan.kind].Hits += int64(scan.hits)
		if scan.hits > 0 {
			continue
		}
		c.stats[scan.kind].Misses += int64(len(files))
		if d.missed == 0 {
			d.since = now
		}
		d.missed += total
		if d.isDue() {
			c.signal()
		}
	}
}

func (d *demand) isDue() bool { return d.missed >= max(d.due, buildOverhead) }

// choice is a segment to build, and those that it replaces.
type choice struct {
	files    []scanplan.File
	replaced []*segment
}

// chooser decides what to build for one table.
type chooser struct {
	kind  kind
	files []scanplan.File
	// segments are those that fit the table.
	segments []*segment
	demand
	// room is the space for all the table's segments of this kind.
	room int64
}

func (c *chooser) bytes(files []scanplan.File) (bytes int64) {
	for i := range files {
		bytes += c.kind.guessBytes(&files[i])
	}
	return int64(float64(bytes) * max(c.growth, 1))
}

// byDemand returns files in order of how much they are read for their cost.
func (c *chooser) byDemand(files []scanplan.File) []scanplan.File {
	ratio := func(file *scanplan.File) float64 {
		return float64(c.spent[file.Path]) / float64(c.kind.buildCost(file))
	}
	return slices.SortedStableFunc(slices.Values(files), func(a, b scanplan.File) int { return cmp.Compare(ratio(&b), ratio(&a)) })
}

// choose returns nothing unless it has paid for itself. With all, every file that fits is wanted, read or not.
func (c *chooser) choose(all bool) choice {
	parts, missed := divide(c.segments, c.files)
	if !all {
		missed = c.paidFor(missed)
	}
	if len(missed) == 0 {
		return choice{}
	}
	chosen, kept := choice{files: missed}, int64(0)
	for _, part := range slices.Backward(parts) { // The smallest first.
		if c.bytes(part.Files) <= mergeRatio*c.bytes(chosen.files) {
			chosen.files = slices.Concat(part.Files, chosen.files)
			chosen.replaced = append(chosen.replaced, part.segment)
		} else {
			kept += part.segment.bytes
		}
	}
	if kept+c.bytes(chosen.files) > c.room {
		chosen = c.chooseAnew(all)
	}
	wanted := map[string]bool{}
	for _, file := range chosen.files {
		wanted[file.Path] = true
	}
	// In the table's own order, a range of days or keys is mostly one range of the segment.
	chosen.files = slices.DeleteFunc(slices.Clone(c.files), func(file scanplan.File) bool { return !wanted[file.Path] })
	return chosen
}

// paidFor returns as many of the most-read files as have together cost what a segment for them would.
func (c *chooser) paidFor(files []scanplan.File) []scanplan.File {
	files = c.byDemand(files)
	count, balance := 0, -buildOverhead
	for i := 0; i < len(files) && c.spent[files[i].Path] > 0; i++ {
		balance += c.spent[files[i].Path] - c.kind.buildCost(&files[i])
		if balance >= 0 {
			count = i + 1
		}
	}
	return files[:count]
}

// chooseAnew is for a table that does not fit. Its most-read files take the place of all its segments, once the
// missing ones among them have cost as much as that.
func (c *chooser) chooseAnew(all bool) choice {
	var files []scanplan.File
	room, cost := c.room, buildOverhead
	for _, file := range c.byDemand(c.files) {
		if bytes := c.bytes([]scanplan.File{file}); bytes <= room && (all || c.spent[file.Path] > 0) {
			files, room, cost = append(files, file), room-bytes, cost+c.kind.buildCost(&file)
		}
	}
	_, missed := divide(c.segments, files)
	for _, file := range missed {
		cost -= c.spent[file.Path]
	}
	if len(missed) == 0 || !all && cost > 0 {
		return choice{}
	}
	return choice{files, c.segments}
}

// settle records the end of an attempt. After a build, what was read earlier counts half, so that old habits fade.
// After none, the next attempt waits for a quarter more, and after a failure for twice as much.
func (d *demand) settle(live []scanplan.File, built bool, err error) {
	if live != nil {
		isLive := make(map[string]bool, len(live))
		for i := range live {
			isLive[live[i].Path] = true
		}
		maps.DeleteFunc(d.spent, func(path string, _ time.Duration) bool { return !isLive[path] })
	}
	switch {
	case err != nil:
		d.due = 2*d.missed + buildOverhead
	case !built:
		d.due = d.missed + max(d.missed/4, buildOverhead)
	default:
		d.missed, d.due = 0, 0
		for path := range d.spent {
			d.spent[path] /= 2
		}
	}
}
