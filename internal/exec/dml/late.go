package dml

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/ledger"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/scd"
)

// OpenLedger returns a table's ledger for a merge of a source with some columns, or nil if the merge uses none.
func (r *Runner) OpenLedger(table *catalog.Table, merge *scd.Merge, source []types.Column) (*ledger.Ledger, error) {
	if !merge.UsesLedger() {
		return nil, nil
	}
	if table.IsInTableBucket() && merge.ExtendsLedger() && commit.LedgerAge(table) > 0 {
		return nil, fault.Unsupported.Errorf("table %s is in Amazon S3 Tables, which would delete the record of %s", table.Ident, needsOrder)
	}
	var sequence *types.Column
	if i := slices.Index(types.Names(source), merge.Sequence()); i >= 0 {
		sequence = new(source[i])
		if field, stored := table.Schema.FindFieldByName(merge.Supplied()[sequence.Name]); stored {
			sequence.Type = types.Of(field.Type)
		}
	}
	return ledger.Open(&r.Writer, table, merge.Keys(), merge.LedgerStart(), sequence)
}

// nameTuple turns a sequence such as (time, offset) into a struct, which has the same order and can be stored.
func (s *rowSource) nameTuple(sequence string) {
	i := quote.Match(sequence, types.Names(s.columns))
	if i < 0 || s.columns[i].Type.Kind != types.Tuple {
		return
	}
	names := make([]string, len(s.columns[i].Type.Items))
	for n := range names {
		names[n] = fmt.Sprint("f", n+1)
	}
	s.columns[i].Type = s.columns[i].Type.AsStruct(names)
	s.query = fmt.Sprintf("SELECT * REPLACE (%s AS %s) FROM (%s)", types.Cast(s.column(i), s.columns[i].Type), s.column(i), s.query)
}

// needsOrder ends the error for a merge that needs a ledger where there can be none.
const needsOrder = "the changes that the rows do not show, such as deletes, so a late batch could undo a newer one; " +
	"if batches always arrive in order, set the option in_order to true"

var parameter = regexp.MustCompile(`\$\w+`)

// FilterID returns a digest of a filter's text and the values of its parameters.
func (r *Runner) FilterID(ctx context.Context, filter string) (string, error) {
	digest := sha256.New()
	_, _ = fmt.Fprint(digest, filter) // A hash takes all that it is given.
	for _, name := range parameter.FindAllString(filter, -1) {
		if _, bound := r.Params[name[1:]]; !bound {
			continue
		}
		values, err := r.Planner.Values(ctx, syntax.Sprintf("CAST(%s AS VARCHAR)", name))
		if err != nil {
			return "", err
		}
		_, _ = fmt.Fprintf(digest, "\x00%v", values[0])
	}
	return fmt.Sprintf("%x", digest.Sum(nil)[:8]), nil
}

// recall adds a ledger, which may be nil, to a merge's relations.
func (r *Runner) recall(ctx context.Context, l *ledger.Ledger, filter string, relations *scd.Relations) error {
	if l == nil {
		return nil
	}
	entries, err := l.Read(ctx)
	if err != nil {
		return err
	}
	relations.Ledger = r.Planner.Define(entries)
	relations.FilterID, err = r.FilterID(ctx, filter)
	return err
}

// dropRepeats returns the events without those that only repeat another. Comparing whole rows is slow, so it first
// looks whether any key repeats.
func (r *Runner) dropRepeats(ctx context.Context, with syntax.With, merge *scd.Merge, events string) (string, error) {
	probe, distinct := merge.Repeats(events)
	if probe == "" {
		return events, nil
	}
	if found, err := r.fetch(ctx, prefixed(with, syntax.UserSQL(probe))); len(found) == 0 {
		return events, err
	}
	return r.stage(ctx, prefixed(with, syntax.UserSQL(distinct)))
}

// orderWithinDays makes the effective column the sequence too, if it has times of day that an SCD2 table's periods lack.
// The changes of one day would otherwise correct each other in the order of their batches.
func orderWithinDays(table *catalog.Table, source []types.Column, options *scd.Options) {
	if options.As != scd.SCD2 || options.InOrder || options.SequenceColumn != "" || options.EffectiveColumn == "" {
		return
	}
	start, found := table.Schema.FindFieldByNameCaseInsensitive(options.Shape()["start_column"])
	i := quote.Match(options.EffectiveColumn, types.Names(source))
	if found && types.Of(start.Type).Kind == types.Date && i >= 0 && source[i].Type.Kind.IsTimestamp() {
		options.SequenceColumn = options.EffectiveColumn
	}
}
