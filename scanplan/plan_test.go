package scanplan_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/scanplan"
)

// entry describes a file of a table with the one column x, as another engine might have written it.
type entry struct {
	name         string
	partition    any
	lower, upper iceberg.Literal
	nulls, nans  *int64
	// The rest are for delete files.
	content  iceberg.ManifestEntryContent
	format   iceberg.FileFormat
	dataFile string
}

const x, partitionID = 1, 1000

// fixture is a table whose manifests are written by iceberg-go alone, with its faults.
type fixture struct {
	t         *testing.T
	dir       string
	schema    *iceberg.Schema
	spec      iceberg.PartitionSpec
	manifests []iceberg.ManifestFile
}

func newFixture(t *testing.T, column iceberg.Type, transform iceberg.Transform) *fixture {
	f := &fixture{t: t, dir: t.TempDir(), schema: iceberg.NewSchema(0, iceberg.NestedField{ID: x, Name: "x", Type: column}), spec: iceberg.NewPartitionSpec()}
	if transform != nil {
		f.spec = iceberg.NewPartitionSpec(iceberg.PartitionField{SourceIDs: []int{x}, FieldID: partitionID, Name: "p", Transform: transform})
	}
	return f
}

// commit adds a manifest with a sequence number.
func (f *fixture) commit(sequence int64, entries ...entry) *fixture {
	content := iceberg.ManifestContentData
	if entries[0].content != iceberg.EntryContentData {
		content = iceberg.ManifestContentDeletes
	}
	var out bytes.Buffer
	w, err := iceberg.NewManifestWriter(3, &out, f.spec, f.schema, 1, iceberg.WithManifestWriterContent(content))
	require.NoError(f.t, err)
	for _, e := range entries {
		require.NoError(f.t, w.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, new(int64(1)), &sequence, nil, f.describe(e))))
	}
	require.NoError(f.t, w.Close())
	location := filepath.Join(f.dir, fmt.Sprint("manifest-", len(f.manifests)))
	manifest, err := w.ToManifestFile(location, int64(out.Len()), iceberg.WithManifestFileContent(content))
	require.NoError(f.t, err)
	require.NoError(f.t, os.WriteFile(location, out.Bytes(), 0o666))
	f.manifests = append([]iceberg.ManifestFile{manifest}, f.manifests...)
	return f
}

func (f *fixture) describe(e entry) iceberg.DataFile {
	builder, err := iceberg.NewDataFileBuilder(f.spec, e.content, e.name, cmp.Or(e.format, iceberg.ParquetFile), map[int]any{partitionID: e.partition}, nil, nil, 10, 100)
	require.NoError(f.t, err)
	builder.ValueCounts(map[int]int64{x: 10}).SplitOffsets([]int64{4, 30, 60})
	if e.lower != nil {
		lower, _ := e.lower.MarshalBinary()
		upper, _ := e.upper.MarshalBinary()
		builder.LowerBoundValues(map[int][]byte{x: lower}).UpperBoundValues(map[int][]byte{x: upper})
	}
	if e.nulls != nil {
		builder.NullValueCounts(map[int]int64{x: *e.nulls})
	}
	if e.nans != nil {
		builder.NaNValueCounts(map[int]int64{x: *e.nans})
	}
	if e.content == iceberg.EntryContentEqDeletes {
		builder.EqualityFieldIDs([]int{x})
	}
	if e.dataFile != "" {
		builder.ReferencedDataFile(e.dataFile)
	}
	if e.format == iceberg.PuffinFile {
		builder.ContentOffset(4).ContentSizeInBytes(20)
	}
	return builder.Build()
}

func (f *fixture) scan(filter scanplan.Filter) scanplan.Scan {
	var out bytes.Buffer
	require.NoError(f.t, iceberg.WriteManifestList(3, &out, 1, nil, new(int64(100)), 0, f.manifests))
	list := filepath.Join(f.dir, "list")
	require.NoError(f.t, os.WriteFile(list, out.Bytes(), 0o666))
	metadata, err := table.NewMetadata(f.schema, &f.spec, table.UnsortedSortOrder, f.dir, nil)
	require.NoError(f.t, err)
	return scanplan.Scan{IO: iceio.LocalFS{}, Metadata: metadata, Snapshot: &table.Snapshot{ManifestList: list}, Filter: filter}
}

func newPlanner() *scanplan.Planner { return scanplan.NewPlanner(cache.Limits{MaxBytes: 1 << 20}) }

// keeps checks which files a filter keeps, each followed by its delete files.
func (f *fixture) keeps(filter scanplan.Filter, want ...string) {
	f.t.Helper()
	plan, err := newPlanner().Plan(f.t.Context(), f.scan(filter))
	require.NoError(f.t, err)
	var got []string
	for _, file := range plan.Files {
		got = append(got, file.Path)
		for ; len(file.Deletes) > 0; file.Deletes = file.Deletes[1:] {
			got[len(got)-1] = path.Join(got[len(got)-1], file.Deletes[0].Path)
		}
	}
	require.Equal(f.t, want, got, filter.Describe(f.schema))
}

type (
	i32 = iceberg.Int32Literal
	i64 = iceberg.Int64Literal
	f32 = iceberg.Float32Literal
	f64 = iceberg.Float64Literal
)

var zero, one, all = new(int64(0)), new(int64(1)), new(int64(10))

func TestBoundsAndCounts(t *testing.T) {
	f := newFixture(t, iceberg.Int64Type{}, nil).commit(1,
		entry{name: "low", lower: i64(-5), upper: i64(5), nulls: zero},
		entry{name: "seven", lower: i64(7), upper: i64(7), nulls: one},
		entry{name: "null", nulls: all},
		entry{name: "unknown"})
	f.keeps(scanplan.Filter{}, "low", "seven", "null", "unknown")
	f.keeps(scanplan.Or())
	f.keeps(scanplan.In(x, i64(6), i64(100), i64(-6)), "unknown")
	f.keeps(scanplan.In(x, i64(5)), "low", "unknown")
	f.keeps(scanplan.NotIn(x, i64(7), i64(5)), "low", "unknown")
	f.keeps(scanplan.Less(x, i64(7)), "low", "unknown")
	f.keeps(scanplan.LessOrEqual(x, i64(7)), "low", "seven", "unknown")
	f.keeps(scanplan.Greater(x, i64(5)), "seven", "unknown")
	f.keeps(scanplan.GreaterOrEqual(x, i64(5)), "low", "seven", "unknown")
	f.keeps(scanplan.IsNull(x), "seven", "null", "unknown")
	f.keeps(scanplan.NotNull(x), "low", "seven", "unknown")
	f.keeps(scanplan.Or(scanplan.Less(x, i64(0)), scanplan.And(scanplan.IsNull(x), scanplan.NotNull(x))), "low", "seven", "unknown")
	f.keeps(scanplan.Less(x, f64(-4.5)), "low", "seven", "null", "unknown")
	f.keeps(scanplan.In(99, i64(1)), "low", "seven", "null", "unknown")
}

func TestBoundsWrittenBeforeATypeWasWidened(t *testing.T) {
	ints := newFixture(t, iceberg.Int64Type{}, nil).commit(1, entry{name: "narrow", lower: i32(-2), upper: i32(2)})
	ints.keeps(scanplan.In(x, i64(-1)), "narrow")
	ints.keeps(scanplan.Greater(x, i64(2)))
	floats := newFixture(t, iceberg.Float64Type{}, nil).commit(1, entry{name: "narrow", lower: f32(0.1), upper: f32(0.1), nans: zero})
	floats.keeps(scanplan.Greater(x, f64(0.1)), "narrow")
	floats.keeps(scanplan.Greater(x, f64(0.2)))
}

func TestNaNAndZero(t *testing.T) {
	nan := f64(math.NaN())
	f := newFixture(t, iceberg.Float64Type{}, nil).commit(1,
		entry{name: "clean", lower: f64(-1), upper: f64(math.Copysign(0, -1)), nans: zero},
		entry{name: "some", lower: f64(1), upper: f64(2), nans: one},
		entry{name: "uncounted", lower: f64(1), upper: f64(2)},
		entry{name: "only", nulls: zero, nans: all},
		entry{name: "in bounds", lower: f64(1), upper: nan, nans: one})
	f.keeps(scanplan.Greater(x, f64(100)), "some", "uncounted", "only", "in bounds")
	f.keeps(scanplan.In(x, nan), "some", "uncounted", "only", "in bounds")
	f.keeps(scanplan.In(x, f64(0)), "clean", "in bounds")
	f.keeps(scanplan.Less(x, nan), "clean", "some", "uncounted", "in bounds")
}

func TestAnEmptyStringHidesNoManifest(t *testing.T) {
	for _, transform := range []iceberg.Transform{iceberg.IdentityTransform{}, iceberg.TruncateTransform{Width: 1}} {
		f := newFixture(t, iceberg.StringType{}, transform).
			commit(1, entry{name: "empty", partition: ""}, entry{name: "a", partition: "a"}).
			commit(2, entry{name: "empty too", partition: ""}, entry{name: "null"})
		f.keeps(scanplan.In(x, iceberg.StringLiteral("a")), "a")
		f.keeps(scanplan.In(x, iceberg.StringLiteral("")), "empty", "empty too")
		f.keeps(scanplan.StartsWith(x, "a"), "a")
	}
}

func TestTruncationWrapsAtTheLeastInteger(t *testing.T) {
	f := newFixture(t, iceberg.Int32Type{}, iceberg.TruncateTransform{Width: 10}).
		commit(1, entry{name: "wrapped", partition: int32(2147483646)}).commit(2, entry{name: "ten", partition: int32(10)})
	f.keeps(scanplan.Less(x, i32(10)), "wrapped")
	f.keeps(scanplan.In(x, i32(math.MinInt32)), "wrapped")
	f.keeps(scanplan.GreaterOrEqual(x, i32(math.MinInt32)), "wrapped", "ten")
}

func TestTimesAtTheEdges(t *testing.T) {
	const hour = 3600e6
	f := newFixture(t, iceberg.TimestampType{}, iceberg.HourTransform{}).
		commit(1, entry{name: "-2", partition: int32(-2)}, entry{name: "-1", partition: int32(-1)}, entry{name: "1", partition: int32(1)})
	f.keeps(scanplan.Less(x, iceberg.TimestampLiteral(hour)), "-2", "-1")
	f.keeps(scanplan.In(x, iceberg.TimestampLiteral(-2*hour)), "-2", "-1") // Old Java writers were an hour late.
	f.keeps(scanplan.Less(x, iceberg.TimestampLiteral(math.MaxInt64)), "-2", "-1", "1")
	f.keeps(scanplan.Greater(x, iceberg.TimestampLiteral(-math.MaxInt64)), "-2", "-1", "1")
}

func TestDeletesApplyByTheSpecsRules(t *testing.T) {
	position, equality := iceberg.EntryContentPosDeletes, iceberg.EntryContentEqDeletes
	f := newFixture(t, iceberg.Int64Type{}, iceberg.IdentityTransform{}).
		commit(1, entry{name: "old", partition: int64(1)}, entry{name: "elsewhere", partition: int64(2)}, entry{name: "vectored", partition: int64(1)}).
		commit(2, entry{name: "same commit", partition: int64(1)}).
		commit(2, entry{name: "pos", partition: int64(1), content: position}, entry{name: "eq", partition: int64(1), content: equality}).
		commit(3, entry{name: "new", partition: int64(1)}).
		commit(4, entry{name: "dv", partition: int64(1), content: position, format: iceberg.PuffinFile, dataFile: "vectored"})
	f.keeps(scanplan.Filter{}, "old/pos/eq", "elsewhere", "vectored/dv/eq", "same commit/pos", "new")
}

func TestManifestsAreReadOnceAndOnlyIfNeeded(t *testing.T) {
	f := newFixture(t, iceberg.Int64Type{}, iceberg.IdentityTransform{}).
		commit(1, entry{name: "one", partition: int64(1)}).commit(2, entry{name: "two", partition: int64(2)})
	planner, scan := newPlanner(), f.scan(scanplan.In(x, i64(1)))
	for _, manifest := range f.manifests {
		require.NoError(t, os.Truncate(manifest.FilePath(), manifest.Length()-5))
		plan, err := planner.Plan(t.Context(), scan)
		require.NoError(t, err)
		require.Equal(t, []int{1, 2, 1, 2}, []int{len(plan.Files), plan.FilesTotal, plan.ManifestsRead, plan.ManifestsTotal})
	}
	_, err := planner.Plan(t.Context(), f.scan(scanplan.Filter{}))
	require.ErrorContains(t, err, f.manifests[0].FilePath())
}

func TestDeletesApplyAfterAPartitionColumnIsWidened(t *testing.T) {
	negativeZero := math.Copysign(0, -1)
	f := newFixture(t, iceberg.Float32Type{}, iceberg.IdentityTransform{}).commit(1, entry{name: "tenth", partition: float32(0.1)},
		entry{name: "nan", partition: float32(math.NaN())}, entry{name: "zero", partition: float32(0)}, entry{name: "null"})
	f.schema = iceberg.NewSchema(0, iceberg.NestedField{ID: x, Name: "x", Type: iceberg.Float64Type{}})
	deletes := func(name string, partition any) entry {
		return entry{name: name, partition: partition, content: iceberg.EntryContentPosDeletes}
	}
	f.commit(2, deletes("same", float64(float32(0.1))), deletes("same text", 0.1), deletes("nan", -math.NaN()), deletes("negative", negativeZero), deletes("null", nil))
	f.keeps(scanplan.Filter{}, "tenth/same", "nan/nan", "zero", "null/null")
}

// javaOrder is that of java.util.UUID.
func javaOrder(a, b iceberg.UUIDLiteral) int {
	half := func(data []byte) int64 { return int64(binary.BigEndian.Uint64(data)) }
	return cmp.Or(cmp.Compare(half(a[:]), half(b[:])), cmp.Compare(half(a[8:]), half(b[8:])))
}

func byteOrder(a, b iceberg.UUIDLiteral) int { return bytes.Compare(a[:], b[:]) }

func TestUUIDBoundsInEitherOrderHideNoRow(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		values := make([]iceberg.UUIDLiteral, 4)
		for i := range values {
			values[i][0], values[i][8] = byte(random.IntN(4)<<6), byte(random.IntN(4)<<6)
		}
		for _, order := range []func(a, b iceberg.UUIDLiteral) int{javaOrder, byteOrder} {
			var entries []entry
			for _, value := range values {
				entries = append(entries, entry{name: value.String(), partition: uuid.UUID(value)})
			}
			partitioned := newFixture(t, iceberg.UUIDType{}, iceberg.IdentityTransform{}).commit(1, entries...)
			lower, upper, summary := slices.MinFunc(values, order), slices.MaxFunc(values, order), partitioned.manifests[0].Partitions()[0]
			*summary.LowerBound, *summary.UpperBound = lower[:], upper[:]

			// A file of two row groups, whose own bounds are always in the order of bytes.
			grouped := newFixture(t, iceberg.UUIDType{}, nil).commit(1, entry{
				name:  "groups",
				lower: slices.MinFunc([]iceberg.UUIDLiteral{slices.MinFunc(values[:2], byteOrder), slices.MinFunc(values[2:], byteOrder)}, order),
				upper: slices.MaxFunc([]iceberg.UUIDLiteral{slices.MaxFunc(values[:2], byteOrder), slices.MaxFunc(values[2:], byteOrder)}, order),
			})
			for _, value := range values {
				plan, err := newPlanner().Plan(t.Context(), partitioned.scan(scanplan.In(x, value)))
				require.NoError(t, err)
				require.NotEmpty(t, plan.Files, "%s among %s", value, values)
				grouped.keeps(scanplan.In(x, value), "groups")
			}
		}
	}
}

func TestUUIDBoundsStillPrune(t *testing.T) {
	const ours = "0194a1c0-0000-7000-8000-000000000000.parquet"
	lower, upper := iceberg.UUIDLiteral{0x20}, iceberg.UUIDLiteral{0x30}
	f := newFixture(t, iceberg.UUIDType{}, nil).commit(1, entry{name: ours, lower: lower, upper: upper}, entry{name: "theirs", lower: lower, upper: upper})
	f.keeps(scanplan.In(x, iceberg.UUIDLiteral{0x10}))
	f.keeps(scanplan.In(x, iceberg.UUIDLiteral{0x90}), "theirs")

	f = newFixture(t, iceberg.UUIDType{}, iceberg.IdentityTransform{}).commit(1, entry{name: "a", partition: uuid.UUID(lower)}, entry{name: "b", partition: uuid.UUID(upper)})
	plan, err := newPlanner().Plan(t.Context(), f.scan(scanplan.In(x, iceberg.UUIDLiteral{0x90})))
	require.NoError(t, err)
	require.Zero(t, plan.ManifestsRead)
}
