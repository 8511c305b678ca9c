package deltawrite

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/table/delta"
)

// Pending is a write whose data files are stored, and that no reader sees yet.
type Pending struct {
	change.Result
	// Version is the one that Commit has made, or nil if there was nothing to change.
	Version *int64

	planner *plan.Planner
	table   delta.Table
	change  delta.Change
	// over is set once the files are no longer this write's to delete.
	over bool
}

// Location is the table's, however its path was spelled.
func (p *Pending) Location() string { return p.table.Location }

// Commit makes the write the table's next version. After a fault.Conflict it may be prepared again.
// After a fault.OutcomeUnknown the files stay, and after any other error they are gone.
func (p *Pending) Commit(ctx context.Context) error {
	if p.over {
		return p.about(errors.New("the write has already been committed or aborted"))
	}
	c := &p.change
	if c.Base.Version >= 0 && c.Definition == c.Base.Definition && len(c.Add)+len(c.Remove) == 0 {
		p.over = true
		return nil
	}
	defer p.planner.Activity.Enter(activity.Committing)()
	version, err := c.Commit(ctx)
	delete(p.planner.DeltaReads(), p.table.Location) // What the statement reads next is to see the outcome.
	if err != nil && !errors.Is(err, fault.OutcomeUnknown) {
		p.Abort()
	}
	p.over = true
	if err != nil {
		return p.about(err)
	}
	p.Version = &version
	return nil
}

// Abort deletes the write's files. It does nothing after Commit, and so can be deferred.
func (p *Pending) Abort() {
	if p.over {
		return
	}
	p.over = true
	locations := make([]string, len(p.change.Add))
	for i, add := range p.change.Add {
		locations[i] = p.table.Location + "/" + add.Path
	}
	_ = p.table.Store.RemoveAll(locations) // No reader sees one that is left, and VACUUM takes it.
}

// about names the table in an error, unless what it shares with the lake's tables has done so.
func (p *Pending) about(err error) error {
	name := source.DeltaName(p.table.Location).String()
	if strings.Contains(err.Error(), name) {
		return err
	}
	return fmt.Errorf("table %s: %w", name, err)
}
