package tests

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

const damageRead = "SELECT sum(id), sum(v), count(*) FROM t"

var damageStatements = []string{
	damageRead,
	"SELECT count(*) FROM t",
	"SELECT sum(v) FROM t WHERE id > 2",
	`SELECT content, sum(record_count) FROM "t$files" GROUP BY 1 ORDER BY 1`,
	`SELECT count(*) FROM "t$manifests"`,
	"INSERT INTO t VALUES (1000, 1)",
	"UPDATE t SET v = -v WHERE id % 2 = 0",
	"DELETE FROM t WHERE id % 7 = 0",
	"MERGE INTO t USING (VALUES (5, 0), (150, 0), (1000, 0)) s(id, v) USING (id) WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT",
	"CALL rewrite_data_files('t', min_input_files => 1)",
	"CALL rewrite_manifests('t')",
	"CALL expire_snapshots('t', older_than => now())",
	"CALL remove_orphan_files('t', older_than => now())",
	"CALL erase('t', 'id = 5')",
}

// damagedLake is a warehouse that goes back to a saved state, and meets each statement with a new engine.
type damagedLake struct {
	contract
	dir, saved, scratch string
	// victims has a file of each kind that the current snapshot needs.
	victims map[string]string
}

func newDamagedLake(t *testing.T, version int) *damagedLake {
	l := &damagedLake{contract: contract{t: t}, dir: t.TempDir(), saved: t.TempDir(), scratch: t.TempDir(), victims: map[string]string{}}
	l.with(func(lake *engine.Engine, s *engine.Session) {
		l.rows(s, fmt.Sprintf(`CREATE TABLE t (id INT, v INT) WITH ('format-version' = '%d', %s);
			INSERT INTO t SELECT i, i FROM range(100) r(i); INSERT INTO t SELECT i, i FROM range(100, 200) r(i); DELETE FROM t WHERE id = 3`, version, mergeOnRead))
		deleteByEquality(t, lake, "id", `[{"id": 104}]`)
		require.Equal(t, []string{"19793|19793|198"}, l.rows(s, damageRead))
		for _, row := range l.rows(s, `SELECT ['data', 'position deletes', 'equality deletes'][content + 1] || ' in ' || file_format, min(file_path) FROM "t$files" GROUP BY 1
			UNION ALL SELECT ['data', 'delete'][content + 1] || ' manifest', min(path) FROM "t$manifests" GROUP BY 1
			UNION ALL SELECT 'manifest list', arg_max(manifest_list, committed_at) FROM "t$snapshots"`) {
			kind, location, _ := strings.Cut(row, "|")
			l.victims[kind] = strings.TrimPrefix(strings.TrimPrefix(location, "file://"), "file:")
		}
	})
	l.victims["metadata"] = slices.Max(laketest.Files(t, l.dir, ".metadata.json"))
	require.Len(t, l.victims, 7)
	require.NoError(t, os.CopyFS(l.saved, os.DirFS(l.dir)))
	return l
}

// deleteByEquality commits what only other engines write, with iceberg-go through the REST catalog.
func deleteByEquality(t *testing.T, lake *engine.Engine, column, keys string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		lake.ServeCatalog(w, r, engine.User{Name: "admin", Role: engine.Admin})
	}))
	defer server.Close()
	client, err := rest.NewCatalog(t.Context(), "lake", server.URL)
	require.NoError(t, err)
	table, err := client.LoadTable(t.Context(), []string{"main", "t"})
	require.NoError(t, err)
	txn := table.NewTransaction()
	files, err := txn.WriteEqualityDeletes(t.Context(), []int{1}, array.IterFromReader(laketest.Stream(t, laketest.Schema(column, arrow.PrimitiveTypes.Int32), keys)))
	require.NoError(t, err)
	require.NoError(t, txn.NewRowDelta(nil).AddDeletes(files...).Commit(t.Context()))
	_, err = txn.Commit(t.Context())
	require.NoError(t, err)
}

func (l *damagedLake) with(use func(*engine.Engine, *engine.Session)) {
	lake, err := engine.Open(l.t.Context(), engine.Config{Warehouse: l.dir, DataDir: l.scratch, Threads: 2})
	require.NoError(l.t, err)
	defer func() { require.NoError(l.t, lake.Close()) }()
	use(lake, lake.NewSession())
}

func (l *damagedLake) restore() (files []string) {
	require.NoError(l.t, os.RemoveAll(l.dir))
	require.NoError(l.t, os.CopyFS(l.dir, os.DirFS(l.saved)))
	files = laketest.Files(l.t, l.dir, "")
	for _, path := range files { // Old enough to be taken for orphans.
		require.NoError(l.t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	}
	return files
}

// damageOutcome is what a statement said and did, once the damaged file is put back.
type damageOutcome struct {
	err           error
	answer, table []string
	gone, added   []string
}

// run cuts a file to a length, or removes it if that is negative. With warm, the engine has read the table before.
func (l *damagedLake) run(statement, victim string, length int, warm bool) (o damageOutcome) {
	before := l.restore()
	whole, err := os.ReadFile(victim)
	require.NoError(l.t, err)
	l.with(func(_ *engine.Engine, s *engine.Session) {
		if warm {
			l.rows(s, damageRead)
		}
		require.NoError(l.t, os.Remove(victim))
		if length >= 0 {
			require.NoError(l.t, os.WriteFile(victim, whole[:min(length, len(whole))], 0o666))
		}
		o.answer, o.err = laketest.Lines(s.Query(l.t.Context(), statement))
		if !strings.HasPrefix(statement, "SELECT") {
			o.answer = nil // It has the id of a new snapshot.
		}
		after := laketest.Files(l.t, l.dir, "")
		o.gone = slices.DeleteFunc(slices.Clone(before), func(path string) bool { return slices.Contains(after, path) || path == victim && length < 0 })
		o.added = slices.DeleteFunc(after, func(path string) bool { return slices.Contains(before, path) })
		require.NoError(l.t, os.WriteFile(victim, whole, 0o666))
		if o.table, err = laketest.Lines(s.Query(l.t.Context(), damageRead)); err != nil {
			o.table = []string{err.Error()}
		}
	})
	return o
}

// damageLengths has the ends of an Avro file's blocks last. Cut there, it is still valid Avro.
func damageLengths(t *testing.T, path string) []int {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data = bytes.TrimRight(data, "\n")
	lengths := []int{-1, 0, 3, len(data) / 2, len(data) - 9, len(data) - 1}
	marker := data[len(data)-16:]
	if strings.HasSuffix(path, ".avro") {
		for end := bytes.Index(data, marker) + 16; end < len(data); end += bytes.Index(data[end:], marker) + 16 {
			lengths = append(lengths, end)
		}
	}
	return lengths
}

// A statement that does not need the damaged part may succeed, but then exactly as on the sound table.
func TestADamagedFileIsNamedAndCostsNothingElse(t *testing.T) {
	for _, version := range []int{2, 3} {
		t.Run(fmt.Sprint("version ", version), func(t *testing.T) {
			t.Parallel()
			l, random := newDamagedLake(t, version), rand.New(rand.NewPCG(*seed, uint64(version)))
			sound, runs, refusals := map[string]damageOutcome{}, 0, 0
			expect := func(statement string) damageOutcome {
				if _, known := sound[statement]; !known {
					sound[statement] = l.run(statement, l.victims["metadata"], 1<<30, false)
					require.NoError(t, sound[statement].err, statement)
				}
				return sound[statement]
			}
			for _, kind := range slices.Sorted(maps.Keys(l.victims)) {
				l.restore()
				victim := l.victims[kind]
				lengths := damageLengths(t, victim)
				for _, length := range lengths {
					for _, statement := range damageStatements {
						always := statement == damageRead && length == lengths[len(lengths)-1]
						if !always && random.IntN(sized(30, 1)) > 0 {
							continue
						}
						want, warm := expect(statement), !always && random.IntN(4) == 0
						got, story := l.run(statement, victim, length, warm), fmt.Sprintf("%s, with the %s cut to %d, warm: %t", statement, kind, length, warm)
						runs++
						if got.err == nil {
							assert.Equal(t, want.answer, got.answer, story)
							assert.Equal(t, want.table, got.table, story)
							assert.Subset(t, want.gone, got.gone, story)
							continue
						}
						refusals++
						assert.ErrorContains(t, got.err, filepath.Base(victim), story)
						if !strings.Contains(got.err.Error(), "spelled in another way") { // Clean-up cannot tell that from a loss.
							assert.ErrorIs(t, got.err, engine.ErrDataLoss, story)
						}
						assert.NotContains(t, strings.ToLower(got.err.Error()), "internal error", story)
						assert.Empty(t, got.gone, story)
						if strings.Contains(got.err.Error(), "the change was committed") {
							assert.Equal(t, want.table, got.table, story)
						} else {
							assert.Equal(t, expect(damageRead).table, got.table, story)
							assert.Empty(t, got.added, story)
						}
					}
				}
			}
			t.Logf("%d runs, of which %d were refused", runs, refusals)
		})
	}
}

// Other engines write a list in several blocks. Cut between them, it is a valid list of fewer manifests.
func TestAShortenedManifestListCostsNoFile(t *testing.T) {
	t.Parallel()
	l := newDamagedLake(t, 2)
	before, path := l.restore(), l.victims["manifest list"]
	whole, err := os.ReadFile(path)
	require.NoError(t, err)
	manifests, err := iceberg.ReadManifestList(bytes.NewReader(whole))
	require.NoError(t, err)
	var short bytes.Buffer
	require.NoError(t, iceberg.WriteManifestList(2, &short, manifests[0].SnapshotID(), nil, new(manifests[0].SequenceNum()), 0, manifests[:len(manifests)-1]))
	require.NoError(t, os.WriteFile(path, short.Bytes(), 0o666))
	l.with(func(_ *engine.Engine, s *engine.Session) {
		for _, call := range []string{"expire_snapshots", "remove_orphan_files"} {
			require.ErrorContains(t, l.err(s, "CALL "+call+"('t', older_than => now())"), filepath.Base(path))
		}
	})
	require.Subset(t, laketest.Files(t, l.dir, ""), before)
}
