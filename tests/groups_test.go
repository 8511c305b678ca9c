package tests

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

// crowdedLake makes appends meet, by holding up the first one's upload until the others have queued.
type crowdedLake struct {
	*faultyLake
	engine *engine.Engine
	files  *heldUpload
}

// heldUpload runs a function, if it has been given one, before the next upload.
type heldUpload struct {
	memoryFiles
	hold atomic.Pointer[func()]
}

func (h *heldUpload) Write(ctx context.Context, location string, content io.Reader, size int64) error {
	if hold := h.hold.Swap(nil); hold != nil {
		(*hold)()
	}
	return h.memoryFiles.Write(ctx, location, content, size)
}

func newCrowdedLake(t *testing.T, setup string) crowdedLake {
	l := crowdedLake{faultyLake: newFaultyLake(t)}
	l.files = &heldUpload{memoryFiles: memoryFiles{l.faults, l.objects}}
	l.engine = laketest.Open(t, engine.Config{
		Warehouse: "memory://lake", DataDir: t.TempDir(), FileIO: l.files, OwnCatalog: faultyCatalog{l.catalog, l.faults}, ManifestCache: &cache.Limits{},
	})
	l.rows(l.b, setup)
	return l
}

type appendCall func(*engine.Session) (engine.Result, error)

func inSQL(ctx context.Context, statement string) appendCall {
	return func(s *engine.Session) (engine.Result, error) { return s.Exec(ctx, statement) }
}

// meet starts the calls in order, each once the one before waits or has ended, and then runs meanwhile.
func (l crowdedLake) meet(meanwhile func(), calls ...appendCall) ([]engine.Result, []error) {
	results, errs := make([]engine.Result, len(calls)), make([]error, len(calls))
	stalled, released, watcher := make(chan struct{}), make(chan struct{}), l.engine.NewSession()
	l.files.hold.Store(new(func() { close(stalled); <-released }))
	var running sync.WaitGroup
	for i, call := range calls {
		session := l.engine.NewSession()
		id := l.rows(session, "SELECT id FROM sys.sessions WHERE is_current")[0]
		running.Go(func() { results[i], errs[i] = call(session) })
		<-stalled
		for i > 0 && len(l.rows(watcher, "FROM sys.queries WHERE kind = 'write' AND state IN ('committing', 'failed', 'finished') AND session_id = "+id)) == 0 {
			time.Sleep(time.Millisecond)
		}
	}
	meanwhile()
	close(released)
	running.Wait()
	return results, errs
}

func TestAppendsThatMeetShareAFileAndASnapshot(t *testing.T) {
	t.Parallel()
	l, ctx := newCrowdedLake(t, "CREATE TABLE t (id INT NOT NULL, v VARCHAR DEFAULT 'none') WITH ('format-version' = '3')"), t.Context()
	leaving, leave := context.WithCancel(ctx)
	results, errs := l.meet(leave,
		inSQL(ctx, "INSERT INTO t VALUES (1, 'first')"),
		inSQL(ctx, "INSERT INTO t (id) VALUES (2), (3)"),
		inSQL(ctx, "INSERT INTO t VALUES (NULL, 'bad')"),
		func(s *engine.Session) (engine.Result, error) {
			return s.Exec(ctx, "INSERT INTO t VALUES (?, ?)", 4, "bound")
		},
		func(s *engine.Session) (engine.Result, error) {
			return s.Ingest(ctx, engine.Ingest{Table: "t"}, laketest.Stream(t, laketest.Schema("id", arrow.PrimitiveTypes.Int64), `[{"id": 5}]`, `[{"id": 6}]`))
		},
		inSQL(leaving, "INSERT INTO t VALUES (7, 'cancelled')"),
	)
	require.ErrorContains(t, errs[2], `column "id" is NOT NULL`)
	want := []string{"1|first", "2|none", "3|none", "4|bound", "5|none", "6|none"}
	if errs[5] == nil { // The group may take it before it withdraws.
		want = append(want, "7|cancelled")
	}
	require.Equal(t, want, l.rows(l.b, "FROM t ORDER BY id"))
	shared := results[1].SnapshotID
	require.Equal(t, []engine.Result{{RowsInserted: 2, SnapshotID: shared}, {}, {RowsInserted: 1, SnapshotID: shared}, {RowsInserted: 2, SnapshotID: shared}}, results[1:5])
	require.Equal(t, []string{fmt.Sprint("2|", shared)}, l.rows(l.b, `SELECT (SELECT count(*) FROM "t$files"), snapshot_id FROM "t$refs"`))
}

func TestSharedAppendsKeepEveryValue(t *testing.T) {
	t.Parallel()
	var columns, rows []string
	all := slices.Concat(kinds, rareKinds, version3Kinds)
	for i, k := range all {
		columns = append(columns, fmt.Sprintf("c%d %s, s%[1]d %[3]s", i, column{kind: k}.lakeType(), column{kind: k, nested: true}.lakeType()))
	}
	for n := range 22 {
		values := mapped(columns, func(i int, _ string) string {
			return fmt.Sprintf("'%s'::%s, {f: '%[1]s'::%[2]s}", all[i].values[n%len(all[i].values)], all[i].sql)
		})
		rows = append(rows, "("+strings.Join(values, ", ")+")")
	}
	insert := "INSERT INTO t VALUES " + strings.Join(rows, ", ")
	l := newCrowdedLake(t, "CREATE TABLE t ("+strings.Join(columns, ", ")+") WITH ('format-version' = '3')")
	results, errs := l.meet(func() {}, inSQL(t.Context(), insert), inSQL(t.Context(), insert), inSQL(t.Context(), insert))
	require.Equal(t, make([]error, 3), errs)
	require.Equal(t, results[1], results[2])
	require.Equal(t, []string{"3"}, l.rows(l.b, "SELECT DISTINCT count(*) FROM t GROUP BY t::VARCHAR"))
}

func TestAppendsFromSeveralTimeZonesMeet(t *testing.T) {
	t.Parallel()
	l := newCrowdedLake(t, "CREATE TABLE t (v TIMESTAMPTZ)")
	in := func(zone string) appendCall {
		return inSQL(t.Context(), "SET TimeZone = '"+zone+"'; INSERT INTO t VALUES ('2025-01-01 09:00:00')")
	}
	_, errs := l.meet(func() {}, in("UTC"), in("UTC"), in("Asia/Tokyo"), in("UTC"))
	require.Equal(t, make([]error, 4), errs)
	require.Equal(t, []string{"0|1", "9|3"}, l.rows(l.b, "SELECT hour(v), count(v) FROM t GROUP BY ALL ORDER BY ALL"))
}

func TestEachAppendOfAGroupIsToldTheTruthWhateverFails(t *testing.T) {
	t.Parallel()
	l := newCrowdedLake(t, "CREATE TABLE t AS SELECT 0 AS id")
	restore := l.save()
	for _, plan := range []faultPlan{{}, {late: true}, {late: true, lasting: true}} {
		for plan.at = 1; ; plan.at += sized(2, 1) {
			restore()
			var calls []appendCall
			for id := range 4 {
				calls = append(calls, inSQL(t.Context(), fmt.Sprintf("INSERT INTO t VALUES (%d)", id+1)))
			}
			_, errs := l.meet(func() { l.faults.arm(plan) }, calls...)
			made := l.faults.arm(faultPlan{})
			for i, count := range l.rows(l.b, "SELECT count(id) FROM range(1, 5) r(i) LEFT JOIN t ON id = i GROUP BY i ORDER BY i") {
				require.Contains(t, allowedAfter(errs[i], "0", "1"), count, "append %d, with %+v, said: %v", i, plan, errs[i])
			}
			if made < plan.at {
				require.Equal(t, make([]error, 4), errs)
				break
			}
		}
	}
}

func TestAGroupDoesNotOutliveItsTable(t *testing.T) {
	t.Parallel()
	l := newCrowdedLake(t, "CREATE TABLE t AS SELECT 0 AS id")
	insert := inSQL(t.Context(), "INSERT INTO t VALUES (1)")
	_, errs := l.meet(func() { l.rows(l.b, "DROP TABLE t; CREATE TABLE t AS SELECT 'new' AS s") }, insert, insert, insert)
	require.Equal(t, make([]error, 3), errs)
	require.Equal(t, []string{"1", "1", "1", "new"}, l.rows(l.b, "FROM t ORDER BY s"))
}
