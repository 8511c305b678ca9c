package prune

import (
	"github.com/dustin/go-humanize"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/sql/gate"
)

// Limits holds a statement to allow_full_scan and max_scan_bytes. A nil Limits allows everything.
type Limits struct {
	gate *gate.Gate
	// scanned has the files that the statement has been allowed to read, and bytes is their size.
	scanned map[string]bool
	bytes   int64
}

// NewLimits returns those for one statement, or nil if the server sets none.
func NewLimits(g *gate.Gate) *Limits {
	if !g.DenyFullScan && g.MaxScanBytes <= 0 {
		return nil
	}
	return &Limits{gate: g, scanned: map[string]bool{}}
}

// Admit refuses a file set that takes the statement past a limit.
func (l *Limits) Admit(set FileSet) error {
	if l == nil || set.Source.Name().Schema == catalog.TempSchema || len(set.Files) == 0 {
		return nil
	}
	if _, onlyChanges := set.Source.(*source.Difference); l.gate.DenyFullScan && set.Filter.WantsAll() && !onlyChanges {
		return fault.Denied.Errorf("table %s would be read whole, and allow_full_scan is false; "+
			"add a condition that can prune it, such as a column compared with a constant", set.Source.Name())
	}
	for _, file := range set.Files {
		if !l.scanned[file.Path] {
			l.scanned[file.Path] = true
			l.bytes += file.Bytes
		}
	}
	if limit := l.gate.MaxScanBytes; limit > 0 && l.bytes > limit {
		return fault.Exhausted.Errorf("with table %s the statement would read %s, more than max_scan_bytes = %s; "+
			"narrow it, and see EXPLAIN SCAN for what is left, or run it on Spark with SET engine = 'spark'",
			set.Source.Name(), humanize.IBytes(uint64(l.bytes)), humanize.IBytes(uint64(limit)))
	}
	return nil
}
