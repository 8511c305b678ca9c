package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/dml"
	"github.com/flightlake/flightlake/internal/exec/maintain"
	"github.com/flightlake/flightlake/internal/service/pgsync"
	"github.com/flightlake/flightlake/internal/table/cleanup"
	"github.com/flightlake/flightlake/internal/table/commit"
)

// versionsPerSweep of a table pass between two searches for metadata files that were left behind.
const versionsPerSweep = 100

// upkeep looks after tables in the background: all of them in rounds, and a busy one also after every few commits.
type upkeep struct {
	session *Session
	sync    *pgsync.Service // May be nil.
	due     chan catalog.Ident
	// finishing is closed to have the tables with commits tended one last time.
	finishing chan struct{}
	running   sync.WaitGroup
	// tidy has the version at which each table was last found to need no compaction.
	tidy map[catalog.Ident]string

	mu      sync.Mutex
	commits map[catalog.Ident]int // Since the table was last tended.
	// swept says whether a table's metadata directory has been searched lately. It has no entry before the first time.
	swept   map[catalog.Ident]bool
	records map[catalog.Ident]upkeepRecord
}

// upkeepRecord has its table's UUID, since another table may take the name.
type upkeepRecord struct {
	maintain.UpkeepRecord
	table uuid.UUID
}

func (u *upkeep) recordOf(t *catalog.Table) maintain.UpkeepRecord {
	u.mu.Lock()
	defer u.mu.Unlock()
	if record := u.records[t.Ident]; record.table == t.UUID() {
		return record.UpkeepRecord
	}
	return maintain.UpkeepRecord{}
}

// startUpkeep works in a session, until that is closed.
func startUpkeep(session *Session, service *pgsync.Service) *upkeep {
	u := &upkeep{
		session: session, sync: service, due: make(chan catalog.Ident, 64), finishing: make(chan struct{}),
		tidy: map[catalog.Ident]string{}, commits: map[catalog.Ident]int{}, swept: map[catalog.Ident]bool{},
		records: map[catalog.Ident]upkeepRecord{},
	}
	u.running.Go(u.run)
	return u
}

// committed does what follows each commit to a table.
func (e *Engine) committed(txn *commit.Txn, base, next *catalog.Table) {
	if next.Ident.Schema == catalog.TempSchema {
		return
	}
	if err := cleanup.TrimMetadata(txn, base, next, e.config.Warehouse); err != nil {
		e.config.Logger.Warn("an old metadata file could not be deleted", "table", next.Ident.String(), "error", err)
	}
	e.views.Note(next)
	if d := e.duties.Load(); d != nil {
		d.upkeep.noteCommit(next)
	}
}

func (u *upkeep) noteCommit(t *catalog.Table) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if number := catalog.FileNumber(t.Written()); number > 0 && number%versionsPerSweep == 0 {
		u.swept[t.Ident] = false
	}
	if u.commits[t.Ident]++; u.commits[t.Ident]%maintain.CommitsPerUpkeep(t) == 0 {
		select {
		case u.due <- t.Ident:
		default: // Further commits, or the next round, will come to it.
		}
	}
}

func (u *upkeep) run() {
	ctx := u.session.alive
	rounds := time.NewTicker(u.session.engine.config.UpkeepInterval)
	defer rounds.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case ident := <-u.due:
			u.tend(ctx, ident, false)
		case <-rounds.C:
			u.report(ctx, "all tables", u.round(ctx))
		case <-u.finishing:
			u.mu.Lock()
			written := slices.Collect(maps.Keys(u.commits))
			u.mu.Unlock()
			for _, ident := range written {
				u.tend(ctx, ident, false)
			}
			return
		}
	}
}

// finish tends the tables that were written since their last turn, and stops. A program that opens the warehouse for
// one load never lives to see a round.
func (u *upkeep) finish() {
	close(u.finishing)
	u.running.Wait()
}

func (u *upkeep) round(ctx context.Context) error {
	state, err := u.session.engine.catalog.State(ctx, catalog.Current)
	if err != nil {
		return err
	}
	idents, err := catalog.Idents(ctx, state)
	for _, ident := range idents {
		u.tend(ctx, ident, true)
	}
	if err == nil { // Forget the tables that are gone.
		isGone := func(ident catalog.Ident) bool {
			_, found := slices.BinarySearchFunc(idents, ident, catalog.Ident.Compare)
			return !found
		}
		maps.DeleteFunc(u.tidy, func(ident catalog.Ident, _ string) bool { return isGone(ident) })
		u.mu.Lock()
		defer u.mu.Unlock()
		maps.DeleteFunc(u.swept, func(ident catalog.Ident, _ bool) bool { return isGone(ident) })
		maps.DeleteFunc(u.records, func(ident catalog.Ident, _ upkeepRecord) bool { return isGone(ident) })
	}
	return err
}

// tend makes one attempt at each job that a table needs.
func (u *upkeep) tend(ctx context.Context, ident catalog.Ident, inRound bool) {
	e := u.session.engine
	u.mu.Lock()
	delete(u.commits, ident)
	swept, known := u.swept[ident]
	sweep := !swept && (known || inRound)
	if sweep {
		u.swept[ident] = true
	}
	u.mu.Unlock()
	state, err := e.catalog.State(ctx, catalog.Current)
	if err != nil {
		u.report(ctx, ident.String(), err)
		return
	}
	t, _ := state.Load(ctx, ident) // A query on an unreadable table says what is wrong with it.
	if t == nil || t.Metadata == nil {
		return
	}
	record := u.recordOf(t)
	record.CheckedAt, record.Err = time.Now().UnixMilli(), nil
	if u.tidy[ident] != t.Version && maintain.MayNeedCompaction(t, e.config.UpkeepInterval) && u.attempt(ctx, ident, maintain.Compact, &record) {
		u.tidy[ident] = t.Version
	}
	if maintain.NeedsExpiry(ctx, t, inRound, e.views.Reflected) {
		u.attempt(ctx, ident, maintain.Expire, &record)
	}
	if sweep && cleanup.TrimsMetadata(e.catalog, t, e.config.Warehouse) {
		u.attempt(ctx, ident, maintain.SweepMetadata, &record)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.records[ident] = upkeepRecord{record, t.UUID()}
}

// attempt reports whether a job was done. After a conflict the table's writers have the right of way, except for
// sync, which never pauses and whose changes can wait.
func (u *upkeep) attempt(ctx context.Context, ident catalog.Ident, job maintain.Job, record *maintain.UpkeepRecord) bool {
	run := func(exclusive ...catalog.Ident) error {
		return u.session.with(ctx, func(c *call) error {
			c.track(kindUpkeep, "upkeep of "+ident.String())
			if err := c.startSQL(); err != nil {
				return err
			}
			w := c.newWrite(handler{write: func(w *write, r *dml.Runner) (outcome, error) {
				return outcome{}, (&maintain.Runner{Writer: r.Writer, Needed: w.engine.views.Reflected}).Upkeep(w.ctx, ident, job)
			}})
			_, written, err := w.autocommit(exclusive)
			if err == nil && len(written) > 0 && job != maintain.SweepMetadata {
				record.Job, record.ChangedAt = job, time.Now().UnixMilli()
			}
			return err
		})
	}
	err := run()
	if errors.Is(err, fault.Conflict) && u.sync.Writes(ident) {
		err = run(ident)
	}
	if u.report(ctx, ident.String(), err) {
		record.Err = err
	}
	return err == nil
}

// report logs an error, unless upkeep only gave way or was stopped.
func (u *upkeep) report(ctx context.Context, table string, err error) (failed bool) {
	failed = err != nil && ctx.Err() == nil && !errors.Is(err, fault.Conflict)
	if failed {
		u.session.engine.config.Logger.Warn("upkeep failed, and will be tried again", "table", table, "error", err)
	}
	return failed
}
