package tests

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/scd"
)

var errInjected = errors.New("injected fault")

// faults fails one call to storage or the catalog, or all from that one on.
type faults struct {
	mu sync.Mutex
	faultPlan
	calls int
}

type faultPlan struct {
	at int
	// late lets the call take effect first, and lasting also fails the later ones.
	late, lasting bool
}

// arm returns how many calls there were under the last plan.
func (f *faults) arm(plan faultPlan) (calls int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	calls, f.calls, f.faultPlan = f.calls, 0, plan
	return calls
}

func (f *faults) call(effect func() error) error {
	f.mu.Lock()
	f.calls++
	now, after, late := f.calls == f.at, f.lasting && f.calls > f.at, f.late
	f.mu.Unlock()
	if now && late {
		_ = effect()
	}
	if now || after {
		return errInjected
	}
	return effect()
}

// memoryFiles is an object store, seen through some faults.
type memoryFiles struct {
	*faults
	objects *sync.Map
}

func (m memoryFiles) Read(_ context.Context, location string, offset, length int64, to io.WriterAt) (size int64, err error) {
	err = m.call(func() error {
		found, ok := m.objects.Load(location)
		if !ok {
			return &fs.PathError{Op: "read", Path: location, Err: fs.ErrNotExist}
		}
		data := found.([]byte)
		size = int64(len(data))
		if length < 0 {
			length = size
		}
		_, err := to.WriteAt(data[offset:offset+length], offset)
		return err
	})
	return size, err
}

func (m memoryFiles) Write(_ context.Context, location string, content io.Reader, _ int64) error {
	return m.call(func() error {
		data, err := io.ReadAll(content)
		m.objects.Store(location, data)
		return err
	})
}

func (memoryFiles) Create(context.Context, string, []byte) error { return errors.ErrUnsupported }

func (m memoryFiles) Delete(_ context.Context, locations []string) error {
	return m.call(func() error {
		for _, location := range locations {
			m.objects.Delete(location)
		}
		return nil
	})
}

// List is only asked for whole trees here.
func (m memoryFiles) List(_ context.Context, prefix string, _ bool, visit func(string, int64, time.Time)) error {
	return m.call(func() error {
		for location, data := range m.objects.Range {
			if strings.HasPrefix(location.(string), prefix) {
				visit(location.(string), int64(len(data.([]byte))), time.Time{})
			}
		}
		return nil
	})
}

type faultyCatalog struct {
	*memoryCatalog
	*faults
}

func (c faultyCatalog) Lookup(ctx context.Context, schema, name string) (location string, err error) {
	err = c.call(func() (err error) {
		location, err = c.memoryCatalog.Lookup(ctx, schema, name)
		return err
	})
	return location, err
}

func (c faultyCatalog) Tables(ctx context.Context, schema string) (tables map[string]bool, err error) {
	err = c.call(func() (err error) {
		tables, err = c.memoryCatalog.Tables(ctx, schema)
		return err
	})
	return tables, err
}

func (c faultyCatalog) Swap(ctx context.Context, entry engine.CatalogEntry) error {
	return c.call(func() error { return c.memoryCatalog.Swap(ctx, entry) })
}

func (c faultyCatalog) Rename(ctx context.Context, entry engine.CatalogEntry, toSchema, toName string) error {
	return c.call(func() error { return c.memoryCatalog.Rename(ctx, entry, toSchema, toName) })
}

// faultSetup makes a table without upkeep, so that each snapshot is that of a statement under test.
const faultSetup = `CREATE TABLE t (id INT PRIMARY KEY, k INT, v INT) PARTITIONED BY (k) WITH ('flightlake.upkeep' = 'off', $MODE);
	INSERT INTO t VALUES (1, 1, 1), (2, 1, 2), (3, 2, 3); INSERT INTO t VALUES (4, 1, 4); DELETE FROM t WHERE id = 1`

var faultStatements = []string{
	"INSERT INTO t VALUES (5, 1, 5), (6, 3, 6)",
	"INSERT INTO t REPLACE WHERE k = 1 VALUES (7, 1, 7)",
	"UPDATE t SET v = -v WHERE id < 4",
	"DELETE FROM t WHERE id = 2",
	"MERGE INTO t USING (VALUES (2, 2, 0), (8, 2, 0)) s(id, k, v) USING (id) WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT",
	"APPLY SNAPSHOT AS SCD1 INTO t USING (SELECT 2 AS id, 1 AS k, 9 AS v)",
	"APPLY CHANGES AS SCD1 INTO t USING (SELECT 2 AS id, 1 AS k, 9 AS v, 1 AS lsn) WITH (sequence_column = 'lsn')",
	"APPLY CHANGES AS SCD2 INTO u USING t WITH (create = true, keys = ['id'], effective_at = DATE '2025-01-01')",
	"BEGIN; INSERT INTO t VALUES (9, 9, 9); UPDATE t SET v = 0 WHERE id IN (2, 9); COMMIT",
	"CREATE OR REPLACE TABLE t AS SELECT v FROM t",
	"ALTER TABLE t ADD COLUMN late INT",
	"ALTER TABLE t RENAME TO u",
	"DROP TABLE t PURGE",
	"CALL rewrite_data_files('t')",
	"CALL rewrite_manifests('t')",
	"CALL expire_snapshots('t', older_than => now())",
	"CALL remove_orphan_files('t')",
	"CALL erase('t', 'id = 2')",
}

// TestEveryCallThatFailsLeavesTheOldTableOrTheNew fails each call to storage and to the catalog in turn.
// Without -full it takes every twelfth.
func TestEveryCallThatFailsLeavesTheOldTableOrTheNew(t *testing.T) {
	for _, mode := range []string{"'format-version' = '2', " + spliced, "'format-version' = '2', " + mergeOnRead, "'format-version' = '3', " + mergeOnRead} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			lake := newFaultyLake(t)
			lake.rows(lake.b, strings.Replace(faultSetup, "$MODE", mode, 1))
			for _, statement := range faultStatements {
				lake.failEachCall(statement, false, func(s *engine.Session) error { return lake.err(s, statement) })
			}
			t.Logf("%d runs", lake.runs)
		})
	}
}

func TestEveryCallOfAnImportOrARefLeavesTheOldLakeOrTheNew(t *testing.T) {
	t.Parallel()
	lake := newFaultyLake(t)
	lake.rows(lake.b, strings.Replace(faultSetup, "$MODE", "'format-version' = '2'", 1)+`; ALTER TABLE t CREATE BRANCH b; DELETE FROM "t$branch_b" WHERE id = 2`)
	file := lake.rows(lake.b, `SELECT file_path FROM "t$files" WHERE record_count = 1 LIMIT 1`)[0]
	content, _ := lake.objects.Load(file)
	lake.objects.Store("memory://raw/rows.parquet", content)
	lake.objects.Store(strings.Replace(file, "/data/", "/data/orphan-", 1), content)
	dropped := strings.Split(lake.rows(lake.b, "CREATE TABLE gone AS FROM t; DROP TABLE gone")[0], "|")[1]
	for _, statement := range []string{
		"CALL add_files('u', 'memory://raw')",
		"CALL register_table('u', '" + dropped + "')",
		"CALL rollback_to_snapshot('t', " + lake.rows(lake.b, `SELECT arg_min(snapshot_id, committed_at) FROM "t$snapshots"`)[0] + ")",
		"CALL fast_forward('t', 'main', 'b')",
		"CALL remove_orphan_files('t', older_than => now())",
		`INSERT INTO "t$branch_b" VALUES (5, 5, 5)`,
		"ALTER TABLE t CREATE TAG v",
		"ALTER TABLE t DROP BRANCH b",
	} {
		lake.failEachCall(statement, false, func(s *engine.Session) error { return lake.err(s, statement) })
	}
	t.Logf("%d runs", lake.runs)
}

func TestEveryCallOfAKeyedIngestCanFailAndItsRetryAppliesOnce(t *testing.T) {
	t.Parallel()
	lake := newFaultyLake(t)
	lake.rows(lake.b, "CREATE TABLE t (id BIGINT PRIMARY KEY NOT ENFORCED); INSERT INTO t VALUES (1)")
	for name, ingest := range map[string]engine.Ingest{
		"create":  {Table: "u", Mode: engine.Create},
		"replace": {Table: "t", Mode: engine.Replace},
		"append":  {Table: "t", Options: scd.Options{EvolveSchema: true}},
		"merge":   {Table: "t", Options: scd.Options{EvolveSchema: true, Apply: scd.Changes}},
	} {
		ingest.Options.IdempotencyKey = "once"
		lake.failEachCall(name, true, func(s *engine.Session) error {
			_, err := s.Ingest(t.Context(), ingest, laketest.Stream(t, idAndV, `[{"id": 1, "v": 1}]`, `[{"id": 2}]`))
			return err
		})
	}
	t.Logf("%d runs", lake.runs)
}

// failEachCall leaves the lake as it found it. With retry, it sends the write again after each fault.
func (l *faultyLake) failEachCall(name string, retry bool, write func(*engine.Session) error) {
	restore, old, stride := l.save(), l.state(), sized(12, 1)
	defer restore()
	require.NoError(l.t, write(l.b), name)
	changed := l.state()
	for _, plan := range []faultPlan{{}, {late: true}, {late: true, lasting: true}} {
		for plan.at = 1 + l.runs%stride; ; plan.at += stride {
			restore()
			calls, err := l.run(plan, write)
			require.Contains(l.t, allowedAfter(err, old, changed), l.state(), "%s, with %+v, said: %v", name, plan, err)
			if retry {
				_, err := l.run(faultPlan{}, write)
				require.NoError(l.t, err, "%s, after %+v", name, plan)
				require.Equal(l.t, changed, l.state(), "%s, after %+v", name, plan)
			}
			l.runs++
			if calls < plan.at {
				require.NoError(l.t, err)
				break
			}
		}
	}
}

func allowedAfter(err error, old, changed string) []string {
	switch {
	case errors.Is(err, engine.ErrOutcomeUnknown):
		return []string{old, changed}
	case err == nil || strings.Contains(err.Error(), "the change was committed"):
		return []string{changed}
	}
	return []string{old}
}

// faultyLake has one engine that meets the faults, and the session b of one that does not. Neither caches files.
type faultyLake struct {
	contract
	faulty  *engine.Engine
	faults  *faults
	objects *sync.Map
	catalog *memoryCatalog
	runs    int
}

func newFaultyLake(t *testing.T) *faultyLake {
	l := &faultyLake{contract: contract{t: t}, faults: new(faults), objects: new(sync.Map), catalog: &memoryCatalog{schemas: map[string]map[string]engine.CatalogEntry{}}}
	open := func(f *faults) *engine.Engine {
		return laketest.Open(t, engine.Config{
			Warehouse: "memory://lake", DataDir: t.TempDir(), FileIO: memoryFiles{f, l.objects}, OwnCatalog: faultyCatalog{l.catalog, f},
			FileCache: &cache.Limits{}, ManifestCache: &cache.Limits{}, AllowPaths: []string{"memory://raw"},
		})
	}
	l.faulty, l.b = open(l.faults), open(new(faults)).NewSession()
	return l
}

func (l *faultyLake) run(plan faultPlan, write func(*engine.Session) error) (calls int, err error) {
	session := l.faulty.NewSession()
	l.faults.arm(plan)
	err = write(session)
	require.NoError(l.t, session.Close())
	return l.faults.arm(faultPlan{}), err
}

func (l *faultyLake) save() (restore func()) {
	objects, tables := maps.Collect(l.objects.Range), maps.Clone(l.catalog.schemas["main"])
	return func() {
		defer l.catalog.lock()()
		l.catalog.schemas["main"] = maps.Clone(tables)
		l.objects.Clear()
		for location, data := range objects {
			l.objects.Store(location, data)
		}
	}
}

// state describes every table, and fails if a file of any of its snapshots is gone.
func (l *faultyLake) state() string {
	var parts []string
	tables := l.catalog.schemas["main"]
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		entry := tables[name]
		_, stored := l.objects.Load(entry.To)
		require.True(l.t, stored, entry.To)
		versions := []string{"FROM " + name}
		for _, snapshot := range entry.Table.Snapshots() {
			versions = append(versions, fmt.Sprintf("FROM %s AT (VERSION => %d)", name, snapshot.SnapshotID))
		}
		for i, version := range versions {
			versions[i] = fmt.Sprintf("(SELECT list(r::VARCHAR ORDER BY r) FROM (%s) r)", version)
		}
		parts = append(parts, slices.Sorted(maps.Keys(maps.Collect(entry.Table.Refs())))...)
		parts = append(parts, name, l.rows(l.b, "SELECT "+strings.Join(versions, ", "))[0])
	}
	return strings.Join(parts, " ")
}
