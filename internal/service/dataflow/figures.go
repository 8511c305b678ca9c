package dataflow

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flightlake/flightlake/internal/sql/transform"
)

// figures are a step's in one run. One that is nil does not apply to it, or the step did not finish.
type figures struct {
	Step   string   `json:"step"`
	Kind   string   `json:"kind"`
	Inputs []string `json:"inputs,omitempty"`
	// Target is the table that it loads, or that takes its failed rows.
	Target string `json:"target,omitempty"`
	// Statement numbers, from 1, the one that computed the step. Steps that share one share its time.
	Statement    int64  `json:"statement,omitempty"`
	Milliseconds int64  `json:"ms,omitempty"`
	RowsIn       *int64 `json:"rows_in,omitempty"`
	RowsOut      *int64 `json:"rows_out,omitempty"`
	Inserted     *int64 `json:"rows_inserted,omitempty"`
	Updated      *int64 `json:"rows_updated,omitempty"`
	Deleted      *int64 `json:"rows_deleted,omitempty"`
	Pass         *int64 `json:"pass,omitempty"`
	Warn         *int64 `json:"warn,omitempty"`
	Fail         *int64 `json:"fail,omitempty"`
}

func (p *pass) statement(n *node, run func() error) error { return p.statementFrom(time.Now(), n, run) }

// statementFrom runs a step with those that are fused into it, and then holds each to its safeguards.
func (p *pass) statementFrom(start time.Time, n *node, run func() error) error {
	if err := run(); err != nil {
		if fused := n.fused(); len(fused) > 1 && !p.checking {
			var names []string
			for _, other := range fused[:len(fused)-1] {
				names = append(names, other.Name)
			}
			return fmt.Errorf("%w (computed together with %s)", err, strings.Join(names, ", "))
		}
		return err
	}
	p.statements++
	fused := n.fused()
	for _, n := range fused {
		n.count()
		n.figures.Statement, n.figures.Milliseconds = p.statements, time.Since(start).Milliseconds()
	}
	for _, n := range fused {
		for _, g := range n.safeguards {
			err := g.applies(n.figures)
			if err == nil && !p.checking {
				err = g.check(n.figures)
			}
			if err != nil {
				return &stepError{n.Step, n.fields.get("safeguards").Line, err}
			}
		}
	}
	return nil
}

// fused returns the steps that have yet to be computed for n, and then n.
func (n *node) fused() (nodes []*node) {
	for _, input := range n.uses {
		if !input.counted {
			nodes = append(nodes, input.fused()...)
		}
	}
	return append(nodes, n)
}

func (n *node) count() {
	f, t := n.figures, n.tally
	total := t.Count(unjudged) + t.Count(passed) + t.Count(warned) + t.Count(failed)
	n.counted = true
	if n.load != nil {
		f.RowsIn, f.RowsOut = &total, new(*f.Inserted+*f.Updated+*f.Deleted)
		return
	}
	f.RowsOut = &total
	if n.out.has(transform.ValidationColumn) {
		f.Pass, f.Warn, f.Fail = new(t.Count(passed)), new(t.Count(warned)), new(t.Count(failed))
	}
	if n.dropFailed {
		f.RowsOut = new(total - t.Count(failed))
	}
	if n.takesWhatItGives() {
		f.RowsIn = &total
		return
	}
	for i, input := range n.uses {
		if input.load == nil && slices.Index(n.uses, input) == i {
			sum, _ := count(f.RowsIn)
			f.RowsIn = new(int64(sum) + *input.figures.RowsOut)
		}
	}
}

// takesWhatItGives is true of a source, and of a step that has one row for each of its input's.
func (n *node) takesWhatItGives() bool {
	return n.judges() || n.Kind == "lookup" || len(n.uses) == 0 && !transform.Is(n.Kind)
}
