package matview

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/ddl"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/materialized"
)

// Chain is views to refresh together, each after those that it reads. Most catalogs cannot commit two tables at once,
// so each view has a commit of its own, and all read their tables as they were when the chain was planned.
type Chain struct {
	Views []*materialized.View
	pins  map[uuid.UUID]int64
}

// chainPlanner finds the views of a chain.
type chainPlanner struct {
	*Runner
	Chain
	// scheduled leaves out the views that only REFRESH refreshes.
	scheduled bool
	seen      map[catalog.Ident]bool
}

func (r *Runner) newChainPlanner(scheduled bool) *chainPlanner {
	return &chainPlanner{r, Chain{pins: map[uuid.UUID]int64{}}, scheduled, map[catalog.Ident]bool{}}
}

// ChainTo returns the chain that ends in a view. It has those of the views below that the caller may write, and if
// scheduled only those with a target lag. The others are read as they are.
func (r *Runner) ChainTo(ctx context.Context, name syntax.Name, scheduled bool) (*Chain, error) {
	t, err := r.Resolve(ctx, name)
	if err != nil {
		return nil, err
	} else if !t.IsMaterialized() {
		return nil, fault.Invalid.Errorf("%s is a %s, and no materialized view", t.Ident, t.Noun())
	}
	view, err := materialized.Read(t)
	if err == nil {
		err = r.Authorize(t.Ident.Schema)
	}
	if err != nil {
		return nil, err
	}
	p := r.newChainPlanner(scheduled)
	return &p.Chain, p.add(ctx, view)
}

// ChainBelow returns the chain of the views that a new one is to read.
func (r *Runner) ChainBelow(ctx context.Context, create *syntax.CreateView) (*Chain, error) {
	p := r.newChainPlanner(false)
	d, err := ddl.Locate(ctx, r.Planner, create.Head)
	if d == nil {
		return &p.Chain, err
	}
	p.seen[d.Ident] = true
	e := *r.Statement
	e.Intercept = func(ctx context.Context, t *catalog.Table) (*catalog.Table, error) {
		if t == nil {
			return nil, nil
		}
		return t, p.addSource(ctx, t.Ident)
	}
	_, _, err = plan.New(&e, plan.Config{}).BindView(ctx, d.Ident, create.Query)
	return &p.Chain, about(d.Ident, err)
}

func (p *chainPlanner) add(ctx context.Context, view *materialized.View) error {
	p.seen[view.Ident] = true
	for _, source := range view.Sources {
		if !source.Indirect {
			if err := p.addSource(ctx, source.Ident()); err != nil {
				return err
			}
		}
	}
	p.Views = append(p.Views, view)
	return nil
}

func (p *chainPlanner) addSource(ctx context.Context, ident catalog.Ident) error {
	t, _ := p.Txn.Load(ctx, ident) // The refresh says what is wrong with a source.
	if t == nil || t.View != nil || p.seen[ident] {
		return nil
	}
	p.seen[ident] = true
	if !t.IsMaterialized() {
		p.pins[t.UUID()] = t.HeadID()
		return nil
	}
	view, err := materialized.Read(t)
	if err == nil && (!p.scheduled || view.TargetLag > 0) && p.mayWrite(ident) {
		err = p.add(ctx, view)
	}
	return err
}

func (p *chainPlanner) mayWrite(view catalog.Ident) bool { return p.Authorize(view.Schema) == nil }

// Idents returns the names of the views, sorted.
func (c *Chain) Idents() []catalog.Ident {
	idents := make([]catalog.Ident, len(c.Views))
	for i, view := range c.Views {
		idents[i] = view.Ident
	}
	slices.SortFunc(idents, catalog.Ident.Compare)
	return idents
}
