package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/ddl"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/maintain"
	"github.com/flightlake/flightlake/internal/pgsync"
)

// commitsPerUpkeep to one table bring its upkeep forward, so that a busy table stays as tidy as a quiet one.
const commitsPerUpkeep = 16

// upkeep does in the background what tables ask for with the property flightlake.upkeep.
type upkeep struct {
	session *Session
	sync    *pgsync.Service // May be nil.
	due     chan catalog.Ident
	running sync.WaitGroup

	mu      sync.Mutex
	commits map[catalog.Ident]int
}

// startUpkeep works in a session, until that is closed.
func startUpkeep(session *Session, service *pgsync.Service) *upkeep {
	u := &upkeep{session: session, sync: service, due: make(chan catalog.Ident, 64), commits: map[catalog.Ident]int{}}
	u.running.Go(u.run)
	return u
}

func wantsUpkeep(t *catalog.Table) bool {
	level, _ := ddl.Upkeep(t.Properties())
	return level != ddl.UpkeepOff && t.Ident.Schema != catalog.TempSchema
}

func (u *upkeep) noteCommit(t *catalog.Table) {
	if !wantsUpkeep(t) {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.commits[t.Ident]++; u.commits[t.Ident] == commitsPerUpkeep {
		select {
		case u.due <- t.Ident:
		default: // The next round will come to it.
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
			u.tend(ctx, ident)
		case <-rounds.C:
			u.report(ctx, "all tables", u.round(ctx))
		}
	}
}

func (u *upkeep) round(ctx context.Context) error {
	state, err := u.session.engine.catalog.State(ctx, catalog.Current)
	if err != nil {
		return err
	}
	idents, err := catalog.Idents(ctx, state)
	for _, ident := range idents {
		// An unreadable table cannot have asked, and a query on it says what is wrong.
		if t, _ := state.Load(ctx, ident); t != nil && t.View == nil && wantsUpkeep(t) {
			u.tend(ctx, ident)
		}
	}
	return err
}

// tend makes one attempt at each job. After a conflict the table's writers have the right of way,
// except for sync, which never pauses and whose changes can wait.
func (u *upkeep) tend(ctx context.Context, ident catalog.Ident) {
	u.mu.Lock()
	delete(u.commits, ident)
	u.mu.Unlock()
	for _, expire := range []bool{false, true} {
		job := &maintain.Upkeep{Table: ident, Expire: expire}
		err := u.attempt(ctx, job, nil)
		if errors.Is(err, fault.Conflict) && u.sync.Writes(ident) {
			err = u.attempt(ctx, job, []catalog.Ident{ident})
		}
		u.report(ctx, ident.String(), err)
	}
}

func (u *upkeep) attempt(ctx context.Context, job *maintain.Upkeep, exclusive []catalog.Ident) error {
	return u.session.with(ctx, func(c *call) error {
		c.track(kindUpkeep, "upkeep of "+job.Table.String())
		if err := c.startSQL(); err != nil {
			return err
		}
		_, _, err := (&write{call: c, node: job, sets: []duckdb.Params{nil}}).autocommit(exclusive)
		return err
	})
}

func (u *upkeep) report(ctx context.Context, table string, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, fault.Conflict) {
		u.session.engine.config.Logger.Warn("upkeep failed, and will be tried again", "table", table, "error", err)
	}
}
