package tests

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
)

// stallingFiles is an object store whose nth read, write or listing cancels the statement, and then hangs.
type stallingFiles struct {
	memoryFiles
	mu        sync.Mutex
	countdown int
	cancel    func()
	released  chan struct{}
	stalled   string
	// seenThrough tells the calls that a cancelled statement still waits for. They do not hang.
	seenThrough func(call string) bool
}

func (s *stallingFiles) stall(ctx context.Context, call string) error {
	s.mu.Lock()
	s.countdown--
	now, released := s.countdown == 0, s.released
	if now {
		s.stalled = call
		s.cancel()
	}
	s.mu.Unlock()
	if now && !s.seenThrough(call) {
		select {
		case <-ctx.Done():
		case <-released:
		}
	}
	return ctx.Err()
}

func (s *stallingFiles) Read(ctx context.Context, location string, offset, length int64, to io.WriterAt) (int64, error) {
	if err := s.stall(ctx, "read "+location); err != nil {
		return 0, err
	}
	return s.memoryFiles.Read(ctx, location, offset, length, to)
}

func (s *stallingFiles) Write(ctx context.Context, location string, content io.Reader, size int64) error {
	if err := s.stall(ctx, "write "+location); err != nil {
		return err
	}
	return s.memoryFiles.Write(ctx, location, content, size)
}

func (s *stallingFiles) List(ctx context.Context, prefix string, recursive bool, visit func(string, int64, time.Time)) error {
	if err := s.stall(ctx, "list "+prefix); err != nil {
		return err
	}
	return s.memoryFiles.List(ctx, prefix, recursive, visit)
}

// run reports the call that stalled, if there were enough, and whether the statement waited for it.
func (s *stallingFiles) run(t *testing.T, lake *engine.Engine, at int, statement string) (call string, waited bool, err error) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	released := make(chan struct{})
	s.mu.Lock()
	s.countdown, s.cancel, s.released, s.stalled = at, cancel, released, ""
	s.mu.Unlock()
	release := sync.OnceFunc(func() { close(released) })
	hung := time.AfterFunc(20*time.Second, release)
	session := lake.NewSession()
	_, err = session.Exec(ctx, statement)
	waited = !hung.Stop()
	release()
	s.mu.Lock()
	call, s.countdown = s.stalled, 0
	s.mu.Unlock()
	require.NoError(t, session.Close())
	return call, waited, err
}

// Between them, the calls cover planning, reading, writing files and committing.
func TestCancellingDuringAnyCallToStorageLeavesTheOldTableOrTheNew(t *testing.T) {
	t.Parallel()
	lake, random, scratch := newFaultyLake(t), rand.New(rand.NewPCG(*seed, 0)), t.TempDir()
	files := &stallingFiles{memoryFiles: memoryFiles{new(faults), lake.objects}}
	stalling := laketest.Open(t, engine.Config{
		Warehouse: "memory://lake", DataDir: scratch, FileIO: files, OwnCatalog: lake.catalog, FileCache: &cache.Limits{}, ManifestCache: &cache.Limits{},
	})
	lake.rows(lake.b, strings.Replace(faultSetup, "$MODE", "'format-version' = '3', "+mergeOnRead, 1))
	objects := func() map[any]any { return maps.Collect(lake.objects.Range) }
	entries := func() string {
		defer lake.catalog.lock()()
		tables := lake.catalog.schemas["main"]
		return tables["t"].To + tables["u"].To
	}
	restore, old, stored, stride, runs := lake.save(), lake.state(), len(objects()), sized(12, 1), 0
	for _, statement := range slices.Concat(faultStatements, []string{"FROM t", `FROM "t$files"`, `FROM "t$manifests"`}) {
		restore()
		lake.rows(lake.b, statement)
		changed := lake.state()
		restore()
		before := entries()
		files.seenThrough = func(call string) bool {
			swapping := strings.HasPrefix(call, "write") && strings.HasSuffix(call, ".metadata.json")
			committing := !strings.HasPrefix(statement, "FROM") && strings.HasSuffix(call, ".avro")
			return swapping || committing || entries() != before
		}
		for at := 1 + random.IntN(stride); ; at += stride {
			restore()
			call, waited, err := files.run(t, stalling, at, statement)
			story := fmt.Sprintf("%s, cancelled during %s, said: %v", statement, call, err)
			require.Contains(t, allowedAfter(err, old, changed), lake.state(), story)
			if call == "" {
				require.NoError(t, err, story)
				break
			}
			runs++
			committed := err == nil || strings.Contains(err.Error(), "the change was committed")
			assert.False(t, waited, story)
			if !committed {
				assert.ErrorIs(t, err, context.Canceled, story)
				assert.Equal(t, stored, len(objects()), story)
			}
			assert.Empty(t, laketest.Files(t, scratch, ".parquet"), story)
		}
	}
	t.Logf("%d cancellations", runs)
}

func TestAClientCanLeaveAtAnyPhase(t *testing.T) {
	t.Parallel()
	scratch := t.TempDir()
	server := laketest.Start(t, engine.Config{DataDir: scratch, MaxQueries: 1, Threads: 2}, flightsrv.Config{})
	client, watcher := laketest.Dial(t, server.Address), laketest.Dial(t, server.Address)
	client.Rows("CREATE TABLE t AS SELECT 1::BIGINT AS id")
	const endless = "FROM range(1000000000000) r(id)"
	await := func(what string, reached func() bool) {
		for deadline := time.Now().Add(time.Minute); !reached(); time.Sleep(5 * time.Millisecond) {
			require.True(t, time.Now().Before(deadline), "never came to: %s", what)
		}
	}
	inState := func(state string) func() bool {
		return func() bool {
			return len(watcher.Rows("FROM sys.queries WHERE state = '"+state+"' AND sql NOT LIKE '%sys.queries%'")) > 0
		}
	}
	start := func(sql string) (leave func()) {
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error, 1)
		go func() {
			_, err := client.ExecuteUpdate(ctx, sql)
			ended <- err
		}()
		return func() {
			cancel()
			require.Equal(t, codes.Canceled, status.Code(<-ended), sql)
		}
	}
	for phase, interrupt := range map[string]func(){
		"queued, and running": func() {
			defer start("INSERT INTO t SELECT sum(id) " + endless)()
			await("running", inState("running"))
			leave := start("INSERT INTO t VALUES (2)")
			await("queued", server.Engine.Crowded)
			leave()
			await("an empty queue", func() bool { return !server.Engine.Crowded() })
		},
		"streaming": func() {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			rows, err := client.Query(ctx, endless)
			require.NoError(t, err)
			defer rows.Release()
			require.True(t, rows.Next())
		},
		"writing files": func() {
			defer start("INSERT INTO t " + endless)()
			await("a file", func() bool { return len(laketest.Files(t, scratch, ".parquet")) > 0 })
		},
	} {
		for range sized(1, 20) {
			before := laketest.Files(t, server.Engine.Warehouse(), "")
			interrupt()
			// With one slot, this runs only once the other has let go of everything.
			require.Equal(t, []string{"1"}, client.Rows("SELECT DISTINCT id FROM t"), phase)
			require.Equal(t, before, laketest.Files(t, server.Engine.Warehouse(), ""), phase)
			require.Empty(t, laketest.Files(t, scratch, ".parquet"), phase)
			client.Rows("INSERT INTO t VALUES (1)")
		}
	}
}
