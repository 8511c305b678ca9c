package dataflow

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/exec/ddl"
	"github.com/flightlake/flightlake/internal/exec/deltawrite"
	"github.com/flightlake/flightlake/internal/exec/dml"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/scd"
)

// runLoad writes the rows of the step's input, which then stands for its table.
func (p *pass) runLoad(n *node) error {
	l := *n.load
	name, err := syntax.ParseName(p.conn, n.inputs[0])
	if err != nil {
		return err
	}
	source, err := p.describe(n, name.Rows())
	if err != nil {
		return err
	}
	isChanges := source.has(cmp.Or(l.options.OperationColumn, scd.ChangeTypeColumn))
	switch {
	case l.mode == "cdc" && !isChanges:
		return fault.Invalid.Errorf("mode: cdc needs a source with the column %s, such as compare makes", scd.ChangeTypeColumn)
	case l.whole && !isChanges && l.options.EffectiveColumn == "" && (l.mode == "scd2" || l.mode == "history"):
		l.options.Apply = scd.Snapshot
	}
	if l.where != "" {
		if l.condition, err = p.expression(l.where); err != nil {
			return err
		}
	}
	n.tally = p.conn.NewTally()
	source.countIn(n.tally)
	var result change.Result
	n.figures.Target = l.table + l.delta
	if l.delta != "" {
		result, err = p.writeDelta(&l, source, n)
	} else {
		result, err = p.write(&l, source, n)
	}
	n.figures.Inserted, n.figures.Updated, n.figures.Deleted = &result.Inserted, &result.Updated, &result.Deleted
	return err
}

func (p *pass) runnerFor(l *load) *dml.Runner {
	w := p.writer()
	w.OnEmptySource = cmp.Or(l.options.OnEmptySource, w.OnEmptySource)
	if p.checking {
		w.OnEmptySource = "skip"
	}
	return w
}

// write loads a table of the lake. If the step is no load, the rows are those that it rejects, and keep their marks.
func (p *pass) write(l *load, source *rows, step *node) (result change.Result, err error) {
	name, err := syntax.ParseName(p.conn, l.table)
	if err != nil {
		return result, err
	}
	w := p.runnerFor(l)
	if l.create && len(name) == 2 && !strings.EqualFold(name[0], catalog.TempName) && !strings.EqualFold(name[0], catalog.Name) {
		if schema, err := w.FindSchema(p.ctx, name[:1]); schema == "" {
			if err = cmp.Or(err, ddl.CreateSchema(p.ctx, w.Planner, &syntax.CreateSchema{Schema: name[:1]})); err != nil {
				return result, err
			}
		}
	}
	table, err := w.Writable(p.ctx, name)
	if fault.KindOf(err) == fault.NotFound && !l.create {
		return result, fault.NotFound.Errorf("%w; to have the load make it, set create: true", err)
	} else if err != nil && fault.KindOf(err) != fault.NotFound {
		return result, err
	}
	if table != nil && l.mode == "create" {
		return result, fault.AlreadyExists.Errorf("table %s already exists, and the mode is create", table.Ident)
	}
	ingest := &dml.Ingest{Table: name, Temporary: table != nil && table.Ident.Schema == catalog.TempSchema, Create: l.create, Append: true, Options: l.options}
	ingest.Query, ingest.Names = source.offer(func(column string) bool {
		return step.load == nil || table != nil && quote.Match(column, types.FieldNames(table.Schema.Fields())) >= 0
	})
	options := &ingest.Options
	options.OnEmptySource, options.Create, options.Where = "", false, ""
	if l.mode == "overwrite" {
		ingest.ReplaceWhere = cmp.Or(l.condition, "true")
	} else if options.Apply != "" {
		options.Where = string(l.condition) // What scd makes of it passes the gate.
		if options.Keys == nil && table != nil {
			if err := resolve.DefaultKeys(table, options); err != nil {
				return result, err
			}
		}
		if l.options.Keys == nil && (options.Keys == nil || !source.has(options.Keys...)) && source.Keys != nil {
			options.Keys = source.Keys
		}
	}
	set, err := w.Ingest(p.ctx, ingest)
	if err == nil {
		result, err = w.Write(p.ctx, set)
	}
	if _, repeated := errors.AsType[*commit.Repeated](err); repeated {
		err = nil
	}
	if err != nil {
		return result, err
	}
	if table, err = w.Writable(p.ctx, name); err != nil {
		return result, err
	}
	step.writes = append(step.writes, table.Ident)
	if step.load != nil {
		step.out = &rows{Named: bind.Named{Query: name.Rows(), Finish: asItIs, Keys: options.Keys, Stored: true}}
		step.reads = []catalog.Ident{table.Ident}
	}
	return result, cmp.Or(w.Planner.Unstage(p.ctx), w.Txn.CheckCommittable(p.ctx))
}

// writeDelta stores the files of a Delta table's next version, which is committed after the lake's.
func (p *pass) writeDelta(l *load, source *rows, step *node) (change.Result, error) {
	w, o := p.runnerFor(l), l.options
	target := deltawrite.Target{
		Path: l.delta, Mode: deltawrite.Mode(l.mode), Keys: o.Keys, SequenceColumn: o.SequenceColumn,
		Create: l.create, InOrder: o.InOrder, Exact: true, EvolveSchema: o.EvolveSchema,
	}
	if target.Keys == nil && o.Apply != "" {
		target.Keys = source.Keys
	}
	for column := range strings.SplitSeq(o.PartitionedBy, ",") {
		if column = strings.TrimSpace(column); column != "" {
			target.PartitionBy = append(target.PartitionBy, column)
		}
	}
	query, names := source.offer(func(string) bool { return false })
	pending, err := deltawrite.Prepare(p.ctx, w, target, query, names)
	if err != nil {
		return change.Result{}, err
	}
	again := slices.ContainsFunc(p.deltas, func(other pendingDelta) bool { return other.Location() == pending.Location() })
	p.deltas = append(p.deltas, pendingDelta{step.Step, pending})
	if again {
		return change.Result{}, fault.Invalid.Errorf("delta: a flow can load a Delta table only once; put the sources together with UNION ALL BY NAME")
	}
	return pending.Result, w.Planner.Unstage(p.ctx)
}

type pendingDelta struct {
	step *Step
	*deltawrite.Pending
}

// commitDeltas follows the lake's commit, after which a cancellation would only leave the run half done.
func (p *pass) commitDeltas(ctx context.Context) error {
	for _, pending := range p.deltas {
		if err := pending.Commit(context.WithoutCancel(ctx)); err != nil {
			return pending.step.Blame(fault.OutcomeUnknown.Errorf("the lake's tables and the Delta tables before this one are committed, but: %s", err.Error()))
		}
	}
	return nil
}
