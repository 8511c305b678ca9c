package change

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
)

// Appends lets small appends that meet at a table share their files and their commit. One that finds
// the table free goes ahead at once. Those that come meanwhile compute their rows and queue, and the
// first of them then writes for all. The zero value is ready to use.
type Appends struct {
	mu sync.Mutex
	// queues has an entry for as long as someone writes.
	queues map[destination][]*member
}

// destination is what the appends of a group agree on.
type destination struct {
	ident    catalog.Ident
	table    uuid.UUID
	branch   string
	schema   int
	unsorted bool
	// zone is part of the Arrow type of a TIMESTAMPTZ.
	zone string
}

type member struct {
	batches []arrow.RecordBatch
	rows    int64
	// called gets nil if the member is to lead the next group.
	called chan *verdict
}

// verdict is how a group ended. Without a snapshot or an error, each member must write for itself.
type verdict struct {
	snapshotID int64
	err        error
}

// CanShare reports whether an append asks for nothing that needs a commit of its own.
func (w *Writer) CanShare(table *catalog.Table) bool {
	// These do not come back from Arrow as they went in.
	isExotic := func(t iceberg.Type) bool { return types.Of(t).Kind == types.Geometry || types.Of(t).Kind == types.Null }
	return len(w.Properties) == 0 && w.IdempotencyKey == "" && !w.DryRun && w.Debug == nil && !w.Txn.Changed() &&
		table.Ident.Schema != catalog.TempSchema && !types.Contains(new(table.Schema.AsStruct()), isExotic)
}

// Write applies a set that only appends a few rows, which depend on no table, and calls commit unless
// another's commit has taken the rows. Either way the writer's transaction is left with nothing to do.
func (a *Appends) Write(ctx context.Context, w *Writer, set Set, commit func() error) (Result, error) {
	table := set.Table
	// These rows may be committed by another statement, before the engine's own last check of this one's rights.
	if err := w.Permit(table.Ident.Schema, auth.Writer); err != nil {
		return Result{}, err
	}
	to := destination{table.Ident, table.UUID(), table.Branch(), table.Schema.ID, w.Unsorted, w.TimeZone}
	if a.leadOrQueue(to, nil) {
		defer a.handOver(to)
		return w.writeAndCommit(ctx, set, commit)
	}
	m := &member{called: make(chan *verdict, 1)}
	defer m.release()
	if err := m.compute(ctx, w, set); err != nil || m.rows == 0 {
		return Result{}, err
	}
	ended := a.await(ctx, to, m, w.Activity)
	if ended == nil {
		ended = a.lead(ctx, to, w, m, set, commit)
	}
	if ended.snapshotID == 0 && ended.err == nil {
		var err error
		if w.Planner.Input() != nil { // It cannot be read again.
			set, err = w.withRowsOf(ctx, set, m)
		}
		if err != nil {
			return Result{}, err
		}
		return w.writeAndCommit(ctx, set, commit)
	}
	return Result{Inserted: m.rows, SnapshotID: ended.snapshotID}, ended.err
}

func (w *Writer) writeAndCommit(ctx context.Context, set Set, commit func() error) (Result, error) {
	result, err := w.Write(ctx, set)
	if err != nil {
		return result, err
	}
	return result, commit()
}

// leadOrQueue reports whether the table was free. If it was not, it queues the member, if there is one.
func (a *Appends) leadOrQueue(to destination, m *member) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.queues == nil {
		a.queues = map[destination][]*member{}
	}
	queue, busy := a.queues[to]
	if busy && m != nil {
		queue = append(queue, m)
	}
	a.queues[to] = queue
	return !busy
}

func (a *Appends) handOver(to destination) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if queue := a.queues[to]; len(queue) > 0 {
		a.queues[to] = queue[1:]
		queue[0].called <- nil
	} else {
		delete(a.queues, to)
	}
}

// await returns nil if the member is to lead. Once its rows have been taken, cancelling no longer ends the wait.
func (a *Appends) await(ctx context.Context, to destination, m *member, statement *activity.Query) *verdict {
	if a.leadOrQueue(to, m) {
		return nil
	}
	defer statement.Enter(activity.Committing)()
	defer context.AfterFunc(ctx, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if i := slices.Index(a.queues[to], m); i >= 0 {
			a.queues[to] = slices.Delete(a.queues[to], i, i+1)
			m.called <- &verdict{err: context.Cause(ctx)}
		}
	})()
	return <-m.called
}

// lead writes for a member and all that are queued, and returns the verdict for that member.
func (a *Appends) lead(ctx context.Context, to destination, w *Writer, m *member, set Set, commit func() error) *verdict {
	a.mu.Lock()
	others := a.queues[to]
	a.queues[to] = nil
	a.mu.Unlock()
	theirs := &verdict{err: fault.OutcomeUnknown.Errorf("the commit may or may not have happened; look before you repeat it")} // After a panic.
	defer func() {
		a.handOver(to)
		for _, other := range others {
			other.called <- theirs
		}
	}()
	var result Result
	set, err := w.withRowsOf(ctx, set, append([]*member{m}, others...)...)
	if err == nil {
		result, err = w.Write(ctx, set)
	}
	if err != nil { // It may be the fault of any one's rows.
		theirs = &verdict{}
		return &verdict{err: w.Conn.Restart(ctx)}
	}
	switch err = commit(); {
	case err == nil:
		theirs = &verdict{snapshotID: result.SnapshotID}
		return theirs
	case errors.Is(err, fault.OutcomeUnknown):
		theirs = &verdict{err: err}
	default:
		theirs = &verdict{}
	}
	return &verdict{err: err}
}

// compute checks the rows too, so that a bad one fails only its own statement.
func (m *member) compute(ctx context.Context, w *Writer, set Set) error {
	var columns []string
	for _, field := range set.Table.Schema.Fields() {
		columns = append(columns, types.Check(quote.Name(field.Name), field)+" AS "+quote.Name(field.Name))
	}
	rows, err := w.Conn.Query(ctx, "SELECT "+strings.Join(columns, ", ")+" FROM ("+set.Append+")", w.Params)
	if err != nil {
		return err
	}
	defer rows.Release()
	for rows.Next() {
		batch := rows.RecordBatch()
		batch.Retain()
		m.batches, m.rows = append(m.batches, batch), m.rows+batch.NumRows()
	}
	return rows.Err()
}

func (m *member) release() {
	for _, batch := range m.batches {
		batch.Release()
	}
}

// withRowsOf returns a set that appends what members have computed.
func (w *Writer) withRowsOf(ctx context.Context, set Set, members ...*member) (Set, error) {
	var batches []arrow.RecordBatch
	for _, m := range members {
		batches = append(batches, m.batches...)
	}
	reader, err := array.NewRecordReader(batches[0].Schema(), batches)
	if err != nil {
		return set, err
	}
	w.Defer(reader.Release)
	var columns []string
	for i, column := range types.Columns(set.Table.Schema.Fields()) {
		columns = append(columns, types.Cast(quote.Name(types.Numbered(i)), column.Type)+" AS "+quote.Name(column.Name))
	}
	set.Append = "SELECT " + strings.Join(columns, ", ") + " " + w.Conn.NewStream(ctx, reader).Query()
	return set, nil
}
