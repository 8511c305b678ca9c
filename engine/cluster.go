package engine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/maintain"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/service/lease"
	"github.com/flightlake/flightlake/internal/service/pgsync"
)

// duties are what an engine does in the background.
type duties struct {
	upkeep *upkeep
	sync   *pgsync.Service // Nil in an engine that takes no part in the lease.
}

// startBackground has an engine with Sync work while it holds the lease, and any other do its own upkeep. Every engine
// also tidies up after the killed processes of its machine, and keeps the warehouse's list of its tables up to date.
func (e *Engine) startBackground() {
	ctx, cancel := context.WithCancel(context.Background())
	var recovering sync.WaitGroup
	recovered := make(chan struct{})
	recovering.Go(func() {
		e.recoverFiles(ctx)
		close(recovered)
		for parallel.Sleep(ctx, e.config.UpkeepInterval) {
			e.recoverFiles(ctx)
			e.updateRoster(ctx, e.catalog.Lake)
		}
	})
	var stopDuties func()
	if c := e.config; c.Sync != nil {
		config := lease.Config{
			LeaseStore: catalog.LeaseStoreOf(e.catalog.Lake), Dir: c.Sync.Dir, Server: c.ServerName, KeyID: e.logins.Key.ID(), Timeout: c.LeaseTimeout, Work: e.startTerm, Logger: c.Logger,
		}
		if c.catalogKind() == restCatalog { // Each renewal is a commit there.
			config.Idle = func(syncState string) bool { return pgsync.IsIdle(syncState) && !e.views.HasScheduled() }
		}
		e.lease = lease.Start(config)
		if config.Idle != nil {
			recovering.Go(func() { e.watchForUpkeep(ctx) })
			recovering.Go(func() { e.views.Watch(ctx) })
		}
		stopDuties = e.lease.Close
	} else {
		upkeep := startUpkeep(e.internalSession(), nil)
		e.duties.Store(&duties{upkeep: upkeep})
		stopDuties = func() { // A short-lived program has no later chance, so it finishes what a server would interrupt.
			for _, session := range e.usersSessions() {
				_ = session.Close() // What it fails to delete goes with the scratch directory.
			}
			<-recovered
			upkeep.finish()
		}
	}
	e.stopBackground = sync.OnceFunc(func() {
		stopDuties()
		cancel()
		recovering.Wait()
		last, release := context.WithTimeout(context.Background(), lastRosterTimeout)
		defer release()
		e.updateRoster(last, e.catalog.Lake)
	})
}

// watchForUpkeep makes sure that an idle lease has a live holder whenever a table is due for upkeep.
func (e *Engine) watchForUpkeep(ctx context.Context) {
	// A table may need compaction for as long as it is unchanged, so each version is a reason only once.
	var asked map[string]bool
	for interval := e.config.UpkeepInterval; parallel.Sleep(ctx, interval); {
		state, err := e.catalog.State(ctx, catalog.Current)
		if err != nil || e.HoldsLease() {
			continue
		}
		idents, _ := catalog.Idents(ctx, state) // The next round tries again.
		due := map[string]bool{}
		for _, ident := range idents {
			t, _ := state.Load(ctx, ident)
			if t == nil || t.Metadata == nil {
				continue
			}
			due[t.Version] = maintain.MayNeedCompaction(t, interval)
			if due[t.Version] && !asked[t.Version] || maintain.NeedsExpiry(ctx, t, true, e.views.Reflected) {
				e.lease.Ask()
			}
		}
		asked = due
	}
}

// fencedSession returns one whose commits the catalog takes only during a term.
func (e *Engine) fencedSession(term *lease.Term) *Session {
	session := e.internalSession()
	session.catalog = catalog.Fenced(session.catalog, term.Number)
	return session
}

func (e *Engine) startTerm(term *lease.Term) (stop func()) {
	c, session := e.config, e.fencedSession(term)
	service := pgsync.Start(pgsync.Config{
		Lake: syncLake{session}, Term: term, Key: e.logins.Key, Scratch: e.scratch.Dir, Conninfo: c.Sync.Conninfo, Interval: c.Sync.Interval, Logger: c.Logger,
	})
	d := &duties{startUpkeep(e.fencedSession(term), service), service}
	e.duties.Store(d)
	refreshes := e.fencedSession(term)
	var scheduling sync.WaitGroup
	scheduling.Go(func() { e.views.Schedule(refreshes.alive, scheduledRefresh(refreshes)) })
	return func() {
		e.duties.Store(nil)
		_ = refreshes.Close() // It has no temporary tables.
		scheduling.Wait()
		service.Close()
		_, _ = session.Close(), d.upkeep.session.Close() // They have no temporary tables.
		d.upkeep.running.Wait()
	}
}

// runningSync returns nil unless the engine holds the lease.
func (e *Engine) runningSync() *pgsync.Service {
	if d := e.duties.Load(); d != nil {
		return d.sync
	}
	return nil
}

// HoldsLease reports whether this is the engine that runs the lake's sync and upkeep, as far as it knows.
func (e *Engine) HoldsLease() bool { return e.runningSync() != nil }

// ServerName returns the name by which errors and sys.lease refer to this engine.
func (e *Engine) ServerName() string { return e.config.ServerName }

// syncElsewhere says where to turn for the sync that this engine does not run.
func (e *Engine) syncElsewhere(ctx context.Context) error {
	e.lease.Ask()
	switch status, err := e.lease.Status(ctx); {
	case err != nil:
		return err
	case status.Trouble != nil:
		return fault.Unavailable.Errorf("server %s runs no sync, since it cannot take the lease: %s", e.ServerName(), status.Trouble.Error())
	case status.Holder == "" || status.Holder == e.ServerName():
		return fault.Unavailable.Errorf("the lease that sync runs under is changing hands; try again within lease_timeout, %s", e.config.LeaseTimeout)
	default:
		return fault.Unavailable.Errorf("another server runs the sync of this lake: %s has the lease, and this is %s; connect to that one, which a proxy can find by /leasez", status.Holder, e.ServerName())
	}
}

func (e *Engine) leaseTable() *inspect.Table {
	columns := slices.Concat(inspect.Texts("this_server", "holder"), inspect.Columns("BOOLEAN", "is_holder"), inspect.Numbers("term"), inspect.Texts("error"))
	return &inspect.Table{Columns: columns, Rows: func(ctx context.Context) (_ [][]any, err error) {
		var status lease.Status
		var trouble any
		if e.lease != nil {
			status, err = e.lease.Status(ctx)
		}
		if status.Trouble != nil {
			trouble = status.Trouble.Error()
		}
		return [][]any{{e.ServerName(), inspect.OrNull(status.Holder), e.HoldsLease() && status.Holder == e.ServerName(), inspect.OrNull(status.Term), trouble}}, err
	}}
}

func (c *Config) resolveCluster() error {
	if c.ClusterKey != "" && len(c.ClusterKey) < auth.MinKeyBytes {
		return fault.Invalid.Errorf("cluster_key needs at least %d characters; make one with: openssl rand -hex 32", auth.MinKeyBytes)
	}
	if c.LeaseTimeout = cmp.Or(c.LeaseTimeout, DefaultLeaseTimeout); c.LeaseTimeout < minLeaseTimeout {
		return fault.Invalid.Errorf("lease_timeout must be at least %s", minLeaseTimeout)
	}
	machine, _ := os.Hostname() // The number of the process is then all there is.
	c.ServerName = cmp.Or(c.ServerName, fmt.Sprintf("%s/%d", machine, os.Getpid()))
	return nil
}
