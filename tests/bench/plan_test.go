package bench

import (
	"encoding/binary"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/catalog/sqlite"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/scanplan"
)

const (
	plannedFiles   = 100_000
	plannedColumns = 10
	rowsPerFile    = 1000
)

// BenchmarkPeersPlan finds, in this process, the one file in 100,000 that can hold a value of a column which is no partition.
func BenchmarkPeersPlan(b *testing.B) {
	const value = 54_321_000
	newPlanner := func() *scanplan.Planner { return plannerWith(engine.DefaultManifestCacheBytes) }
	warm := newPlanner()
	t, _ := tableOfManyFiles(b, warm, plannedFiles)
	planning := func(name string, goal target, find func(found func(path string))) contender {
		return contender{name: name, target: goal, run: func(int) (time.Duration, answer) {
			var paths [][]string
			return timed(func() { find(func(path string) { paths = append(paths, []string{path}) }) }), answer{digestOf(paths)}
		}}
	}
	ours := func(planner func() *scanplan.Planner) contender {
		return planning("", target{}, func(found func(string)) {
			plan, err := planner().Plan(b.Context(), t.Scan(scanplan.In(2, iceberg.Int64Literal(value))))
			require.NoError(b, err)
			require.Len(b, plan.Files, 1)
			found(plan.Files[0].Path)
		})
	}
	theirs := table.New([]string{"t"}, t.Metadata, t.Version, iceio.LoadFSFunc(nil, t.Version), nil)
	icebergGo := func(goal target) contender {
		return planning("iceberg-go", goal, func(found func(string)) {
			tasks, err := theirs.Scan(table.WithRowFilter(iceberg.EqualTo(iceberg.Reference("c2"), int64(value)))).PlanFiles(b.Context())
			require.NoError(b, err)
			for _, task := range tasks {
				found(task.File.FilePath())
			}
		})
	}
	py := startPeer(b, pyIceberg, b.TempDir())
	py.do("attach", "t", t.Version)
	publish(b, race(b, "Plan 100,000 files, warm", 7, ours(func() *scanplan.Planner { return warm }), icebergGo(target{timesFaster: 200})))
	publish(b, race(b, "Plan 100,000 files, cold", 7, ours(newPlanner), icebergGo(ahead), py.asking(target{}, 1, "plan", always("t", fmt.Sprint("c2 = ", value)))))
	b.ReportMetric(float64(warm.CacheStats().Bytes)/(1<<20), "cache-MiB")
}

// BenchmarkMillionFiles plans and commits on a table of a million files, beside one of a tenth of that.
func BenchmarkMillionFiles(b *testing.B) {
	type costs map[string]func() time.Duration
	newPlanner := func() *scanplan.Planner { return plannerWith(1 << 30) }
	measure := func(files int64) costs {
		warm, next := newPlanner(), files
		t, lake := tableOfManyFiles(b, newPlanner(), files)
		find := func(planner *scanplan.Planner, t *catalog.Table, column int, value int64) []scanplan.File {
			plan, err := planner.Plan(b.Context(), t.Scan(scanplan.In(column, iceberg.Int64Literal(value))))
			require.NoError(b, err)
			require.NotEmpty(b, plan.Files)
			return plan.Files
		}
		write := func(replaces bool) func() time.Duration {
			return func() time.Duration {
				return timed(func() {
					txn, err := commit.NewCommitter(warm).Begin(b.Context(), lake)
					require.NoError(b, err)
					latest, err := txn.Load(b.Context(), t.Ident)
					require.NoError(b, err)
					change := commit.Change{Added: []iceberg.DataFile{describeFile(b, t.Metadata.PartitionSpec(), t.Metadata.Location(), next)}}
					next++
					if replaces {
						change.Removed = find(warm, latest, 1, 7)[:1]
					}
					txn.Apply(latest, change)
					require.NoError(b, txn.Commit(b.Context()))
				})
			}
		}
		find(warm, t, 2, 0)
		b.Logf("%d files take %d MiB of the cache", files, warm.CacheStats().Bytes>>20)
		usual := plannerWith(engine.DefaultManifestCacheBytes)
		return costs{
			"partition,cold": func() time.Duration { return timed(func() { find(newPlanner(), t, 1, 7) }) },
			"column,cold":    func() time.Duration { return timed(func() { find(newPlanner(), t, 2, 54_321_000) }) },
			"column,warm":    func() time.Duration { return timed(func() { find(warm, t, 2, 54_321_000) }) },
			"column,default": func() time.Duration { return timed(func() { find(usual, t, 2, 54_321_000) }) },
			"append":         write(false), "replace": write(true),
		}
	}
	large, small := measure(10*plannedFiles), measure(plannedFiles)
	for _, work := range slices.Sorted(maps.Keys(large)) {
		b.Run(work, func(b *testing.B) { compare(b, 3, large[work], small[work]) })
	}
}

func plannerWith(cacheBytes int64) *scanplan.Planner {
	return scanplan.NewPlanner(cache.Limits{MaxBytes: cacheBytes, MaxEntryBytes: engine.DefaultManifestCacheEntryBytes})
}

// tableOfManyFiles commits only the manifests, each of 1,000 files. Planning opens no data file.
func tableOfManyFiles(b *testing.B, planner *scanplan.Planner, count int64) (*catalog.Table, catalog.Catalog) {
	b.Helper()
	dir, ident := b.TempDir(), catalog.Ident{Schema: catalog.DefaultSchema, Name: "t"}
	lake, err := sqlite.Open(b.Context(), filepath.Join(dir, "catalog.db"), dir, storage.Store{})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, lake.Close()) })
	var fields []iceberg.NestedField
	for id := 1; id <= plannedColumns; id++ {
		fields = append(fields, iceberg.NestedField{ID: id, Name: fmt.Sprint("c", id), Type: iceberg.Int64Type{}})
	}
	spec := iceberg.NewPartitionSpec(iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "c1", Transform: iceberg.IdentityTransform{}})
	place, err := lake.Place(b.Context(), ident, nil)
	require.NoError(b, err)
	location, store := place.Location, place.Store
	metadata, err := table.NewMetadata(iceberg.NewSchema(0, fields...), &spec, table.UnsortedSortOrder, location, nil)
	require.NoError(b, err)
	created := (&catalog.Table{Ident: ident, Store: store}).With(metadata)
	txn, err := commit.NewCommitter(planner).Begin(b.Context(), lake)
	require.NoError(b, err)
	txn.Create(created)
	var files []iceberg.DataFile
	for n := range count {
		if files = append(files, describeFile(b, spec, location, n)); len(files) == plannedFiles/100 {
			txn.Apply(created, commit.Change{Added: files})
			files = nil
		}
		if (n+1)%plannedFiles == 0 { // In parts, to bound what is held.
			require.NoError(b, txn.Commit(b.Context()))
			txn, err = commit.NewCommitter(planner).Begin(b.Context(), lake)
			require.NoError(b, err)
			created, err = txn.Load(b.Context(), ident)
			require.NoError(b, err)
		}
	}
	txn.Rollback()
	view, err := lake.State(b.Context(), catalog.Current)
	require.NoError(b, err)
	t, err := view.Load(b.Context(), ident)
	require.NoError(b, err)
	return t, lake
}

func describeFile(b *testing.B, spec iceberg.PartitionSpec, location string, n int64) iceberg.DataFile {
	b.Helper()
	builder, err := iceberg.NewDataFileBuilder(spec, iceberg.EntryContentData, fmt.Sprintf("%s/data/%036d.parquet", location, n),
		iceberg.ParquetFile, map[int]any{1000: n / 100}, nil, nil, rowsPerFile, 1<<20)
	require.NoError(b, err)
	values, nulls, lower, upper := map[int]int64{}, map[int]int64{}, map[int][]byte{}, map[int][]byte{}
	for id := 1; id <= plannedColumns; id++ {
		least, greatest := n*rowsPerFile, (n+1)*rowsPerFile-1
		if id == 1 {
			least, greatest = n/100, n/100
		}
		values[id], nulls[id] = rowsPerFile, 0
		lower[id], upper[id] = binary.LittleEndian.AppendUint64(nil, uint64(least)), binary.LittleEndian.AppendUint64(nil, uint64(greatest))
	}
	return builder.ValueCounts(values).NullValueCounts(nulls).LowerBoundValues(lower).UpperBoundValues(upper).Build()
}
