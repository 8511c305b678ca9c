package bench

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/commit"
	"github.com/flightlake/flightlake/internal/storage"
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
	newPlanner := func() *scanplan.Planner {
		return scanplan.NewPlanner(cache.Limits{MaxBytes: engine.DefaultManifestCacheBytes, MaxEntryBytes: engine.DefaultManifestCacheEntryBytes})
	}
	warm := newPlanner()
	t := tableOfManyFiles(b, warm)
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

// tableOfManyFiles commits only the manifests, 100 of them. Planning opens no data file.
func tableOfManyFiles(b *testing.B, planner *scanplan.Planner) *catalog.Table {
	b.Helper()
	dir, ident := b.TempDir(), catalog.Ident{Schema: catalog.DefaultSchema, Name: "t"}
	lake, err := catalog.OpenSQLite(b.Context(), filepath.Join(dir, "catalog.db"), dir, storage.Store{})
	require.NoError(b, err)
	defer lake.Close()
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
	for n := range int64(plannedFiles) {
		if files = append(files, describeFile(b, spec, location, n)); len(files) == plannedFiles/100 {
			txn.Apply(created, commit.Change{Added: files})
			files = nil
		}
	}
	require.NoError(b, txn.Commit(b.Context()))
	view, err := lake.State(b.Context(), catalog.Current)
	require.NoError(b, err)
	t, err := view.Load(b.Context(), ident)
	require.NoError(b, err)
	return t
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
