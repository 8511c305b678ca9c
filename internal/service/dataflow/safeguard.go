package dataflow

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// safeguard bounds one of a step's figures.
type safeguard struct {
	// name is min_ or max_, and the figure's.
	name  string
	limit float64
}

func count(n *int64) (float64, bool) {
	if n == nil {
		return 0, false
	}
	return float64(*n), true
}

func share(part *int64, f *figures) (float64, bool) {
	if part == nil {
		return 0, false
	}
	return float64(*part) / max(float64(*f.Pass+*f.Warn+*f.Fail), 1), true
}

// measures give each figure of a step, and whether it has that one.
var measures = map[string]func(*figures) (float64, bool){
	"rows_in":       func(f *figures) (float64, bool) { return count(f.RowsIn) },
	"rows_out":      func(f *figures) (float64, bool) { return count(f.RowsOut) },
	"rows_inserted": func(f *figures) (float64, bool) { return count(f.Inserted) },
	"rows_updated":  func(f *figures) (float64, bool) { return count(f.Updated) },
	"rows_deleted":  func(f *figures) (float64, bool) { return count(f.Deleted) },
	"pass":          func(f *figures) (float64, bool) { return count(f.Pass) },
	"warn":          func(f *figures) (float64, bool) { return count(f.Warn) },
	"fail":          func(f *figures) (float64, bool) { return count(f.Fail) },
	"warn_fraction": func(f *figures) (float64, bool) { return share(f.Warn, f) },
	"fail_fraction": func(f *figures) (float64, bool) { return share(f.Fail, f) },
	"seconds":       func(f *figures) (float64, bool) { return float64(f.Milliseconds) / 1000, true },
}

func readSafeguards(node *yaml.Node) (safeguards []safeguard, _ error) {
	if isNull(node) {
		return nil, nil
	}
	entries, err := mappingOf(node, "safeguards")
	if err != nil {
		return nil, err
	}
	var names []string
	for _, figure := range slices.Sorted(maps.Keys(measures)) {
		names = append(names, "min_"+figure, "max_"+figure)
	}
	if err := entries.allow(names...); err != nil {
		return nil, err
	}
	for _, e := range entries {
		g := safeguard{name: e.key.Value}
		digits, isPercent := strings.CutSuffix(e.value.Value, "%")
		g.limit, err = strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(digits), "_", ""), 64)
		if isPercent {
			g.limit /= 100
		}
		switch valid := err == nil && g.limit >= 0 && !math.IsInf(g.limit, 0); {
		case g.isFraction() && (!valid || g.limit > 1):
			return nil, errorAt(e.value, "%s must be from 0 to 1, or a percentage such as 1%%", g.name)
		case !g.isFraction() && (!valid || isPercent):
			return nil, errorAt(e.value, "%s must be a number, at least 0", g.name)
		}
		safeguards = append(safeguards, g)
	}
	return safeguards, nil
}

func (g safeguard) figure() string   { return g.name[len("min_"):] }
func (g safeguard) isFraction() bool { return strings.HasSuffix(g.name, "_fraction") }

// applies refuses a safeguard on a figure that the step does not have.
func (g safeguard) applies(f *figures) error {
	if _, has := measures[g.figure()](f); !has {
		return fault.Invalid.Errorf("safeguards: this step has no %s to hold to %q", g.figure(), g.name)
	}
	return nil
}

// tripped is a safeguard's failure, whose message holds only figures.
type tripped struct{ error }

func (t tripped) Unwrap() error { return t.error }

func (g safeguard) check(f *figures) error {
	value, _ := measures[g.figure()](f)
	if strings.HasPrefix(g.name, "min_") && value >= g.limit || strings.HasPrefix(g.name, "max_") && value <= g.limit {
		return nil
	}
	// No percent sign, which ADBC's driver would take for a verb.
	return tripped{fault.Invalid.Errorf("safeguards: %s is %s, and %s is %s; nothing was committed",
		g.figure(), humanize.Commaf(math.Round(value*1e8)/1e8), g.name, humanize.Commaf(g.limit))}
}
