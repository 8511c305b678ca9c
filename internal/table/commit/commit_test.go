package commit_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/catalog/sqlite"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/internal/table/cleanup"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/scanplan"
)

var ident = catalog.Ident{Schema: catalog.DefaultSchema, Name: "t"}

// process is one server's view of a warehouse. Its catalog's next commit can be interfered with.
type process struct {
	catalog.Catalog
	t         *testing.T
	dir       string
	committer *commit.Committer
	interfere func(commit func() error) error
}

func openProcess(t *testing.T, dir string) *process {
	t.Helper()
	lake, err := sqlite.Open(t.Context(), filepath.Join(dir, "catalog.db"), dir, storage.Store{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, lake.Close()) })
	return &process{Catalog: lake, t: t, dir: dir, committer: commit.NewCommitter(scanplan.NewPlanner(cache.Limits{MaxBytes: 1 << 20}))}
}

func (p *process) Commit(ctx context.Context, changes catalog.Changes) error {
	interfere := p.interfere
	p.interfere = nil
	if interfere == nil {
		return p.Catalog.Commit(ctx, changes)
	}
	return interfere(func() error { return p.Catalog.Commit(ctx, changes) })
}

func (p *process) begin() (*commit.Txn, *catalog.Table) {
	txn, err := p.committer.Begin(p.t.Context(), p)
	require.NoError(p.t, err)
	p.t.Cleanup(txn.Rollback)
	t, err := txn.Load(p.t.Context(), ident)
	require.NoError(p.t, err)
	return txn, t
}

// twoProcesses share an empty table, partitioned by its one string column.
func twoProcesses(t *testing.T, version string) (a, b *process) {
	t.Helper()
	a = openProcess(t, t.TempDir())
	txn, _ := a.begin()
	place, err := a.Place(t.Context(), ident, nil)
	require.NoError(t, err)
	spec := iceberg.NewPartitionSpec(iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "my col", Transform: iceberg.IdentityTransform{}})
	metadata, err := table.NewMetadata(iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "my col", Type: iceberg.StringType{}}),
		&spec, table.UnsortedSortOrder, place.Location, iceberg.Properties{"format-version": version})
	require.NoError(t, err)
	txn.Create((&catalog.Table{Ident: ident, Store: place.Store}).With(metadata))
	require.NoError(t, txn.Commit(t.Context()))
	return a, openProcess(t, a.dir)
}

// adding begins a transaction that adds a file of ten rows for each partition value.
func (p *process) adding(values ...string) *commit.Txn {
	txn, t := p.begin()
	var change commit.Change
	for _, value := range values {
		location := catalog.DataLocation(t) + "/" + value + ".data"
		require.NoError(p.t, t.Store.WriteFile(location, nil))
		builder, err := iceberg.NewDataFileBuilder(t.Metadata.PartitionSpec(), iceberg.EntryContentData, location, iceberg.ParquetFile, map[int]any{1000: value}, nil, nil, 10, 100)
		require.NoError(p.t, err)
		change.Added = append(change.Added, builder.Build())
	}
	txn.Apply(t, change)
	return txn
}

func (p *process) removing(value string) *commit.Txn {
	txn, t := p.begin()
	plan, err := txn.Planner().Plan(p.t.Context(), t.Scan(scanplan.In(1, iceberg.StringLiteral(value))))
	require.NoError(p.t, err)
	txn.Apply(t, commit.Change{Removed: plan.Files})
	return txn
}

// live lists the table's files as iceberg-go's own planner sees them.
func (p *process) live(options ...table.ScanOption) (names []string) {
	_, t := p.begin()
	theirs := table.New([]string{"t"}, t.Metadata, t.Version, func(context.Context) (iceio.IO, error) { return t.Store, nil }, nil)
	tasks, err := theirs.Scan(options...).PlanFiles(p.t.Context())
	require.NoError(p.t, err)
	for _, task := range tasks {
		names = append(names, path.Base(task.File.FilePath()))
	}
	return names
}

func TestALostRaceIsRetried(t *testing.T) {
	for _, version := range []string{"1", "2", "3"} {
		a, b := twoProcesses(t, version)
		a.interfere = func(commit func() error) error {
			require.NoError(t, b.adding("b").Commit(t.Context()))
			return commit()
		}
		require.NoError(t, a.adding("a").Commit(t.Context()))
		require.ElementsMatch(t, []string{"a.data", "b.data"}, b.live())
		require.Len(t, laketest.Files(t, a.dir, ".avro"), 4, "the first attempt's manifests should be gone")
		require.Len(t, laketest.Files(t, a.dir, ".json"), 3)
		_, latest := b.begin()
		require.Equal(t, "20", latest.Metadata.CurrentSnapshot().Summary.Properties["total-records"])
		if version == "3" {
			plan, err := scanplan.NewPlanner(cache.Limits{}).Plan(t.Context(), latest.Scan(scanplan.Filter{}))
			require.NoError(t, err)
			require.Equal(t, []int64{0, 10, 20}, []int64{*plan.Files[0].FirstRowID, *plan.Files[1].FirstRowID, latest.Metadata.NextRowID()})
		}
	}
}

func TestRemovalsFollowAFileIntoItsNewManifest(t *testing.T) {
	a, b := twoProcesses(t, "2")
	require.NoError(t, a.adding("x", "y", "z").Commit(t.Context()))
	require.NoError(t, a.adding("other").Commit(t.Context()))
	manifests := len(laketest.Files(t, a.dir, "-m0.avro"))
	sameFile, sameManifest := a.removing("x"), a.removing("y")
	require.NoError(t, b.removing("x").Commit(t.Context()))
	require.ErrorIs(t, sameFile.Commit(t.Context()), fault.Conflict)
	require.NoError(t, sameManifest.Commit(t.Context()))
	require.ElementsMatch(t, []string{"z.data", "other.data"}, b.live())
	require.Len(t, laketest.Files(t, a.dir, "-m0.avro"), manifests+2, "only a manifest that changes is rewritten")
}

func TestAManifestThatWasCutAfterPlanningIsNotCopied(t *testing.T) {
	a, _ := twoProcesses(t, "2")
	values := make([]string, 400) // Enough for several blocks of Avro.
	for i := range values {
		values[i] = fmt.Sprintf("%0100d", i)
	}
	require.NoError(t, a.adding(values...).Commit(t.Context()))
	removal, manifest := a.removing(values[0]), laketest.Files(t, a.dir, "-m0.avro")[0]
	whole, err := os.ReadFile(manifest)
	require.NoError(t, err)
	blocks := bytes.SplitAfter(whole, whole[len(whole)-16:]) // The same marker ends the header and each block.
	require.NoError(t, os.WriteFile(manifest, slices.Concat(blocks[:2]...), 0o666))
	require.ErrorContains(t, removal.Commit(t.Context()), "cut short")

	require.NoError(t, os.WriteFile(manifest, whole, 0o666))
	require.Len(t, a.live(), 400)
}

func TestAnEmptyPartitionValueHidesNothingFromOtherEngines(t *testing.T) {
	a, _ := twoProcesses(t, "2")
	require.NoError(t, a.adding("", "a", "b").Commit(t.Context()))
	filter := table.WithRowFilter(iceberg.EqualTo(iceberg.Reference("my col"), "a"))
	require.Equal(t, []string{"a.data"}, a.live(filter))
	require.NoError(t, a.removing("b").Commit(t.Context()))
	require.Equal(t, []string{"a.data"}, a.live(filter))
}

func TestAFailedCommitLeavesNoFiles(t *testing.T) {
	a, _ := twoProcesses(t, "2")
	before, failure := laketest.Files(t, a.dir, ""), errors.New("disk full")
	a.interfere = func(func() error) error { return failure }
	require.ErrorIs(t, a.adding("a").Commit(t.Context()), failure)
	require.Equal(t, before, laketest.Files(t, a.dir, ""))
}

func TestALostReply(t *testing.T) {
	lost := fault.OutcomeUnknown.Errorf("no reply")
	a, _ := twoProcesses(t, "2")
	a.interfere = func(commit func() error) error { return errors.Join(commit(), lost) }
	require.NoError(t, a.adding("landed").Commit(t.Context()))
	require.Equal(t, []string{"landed.data"}, a.live())

	var late func() error
	a.interfere = func(commit func() error) error {
		late = commit
		return lost
	}
	require.ErrorIs(t, a.adding("late").Commit(t.Context()), fault.OutcomeUnknown)
	require.Equal(t, []string{"landed.data"}, a.live())
	require.NoError(t, late())
	require.ElementsMatch(t, []string{"landed.data", "late.data"}, a.live())
	require.Len(t, laketest.Files(t, a.dir, ".data"), 2)
}

func TestAnAppendAssertsTheSchemaAndTheTable(t *testing.T) {
	a, b := twoProcesses(t, "2")
	pending := a.adding("a")
	txn, current := b.begin()
	wider := iceberg.NewSchema(0, append(current.Schema.Fields(), iceberg.NestedField{ID: 2, Name: "new", Type: iceberg.Int32Type{}})...)
	txn.Redefine(ident, []table.Update{table.NewAddSchemaUpdate(wider), table.NewSetCurrentSchemaUpdate(-1)})
	require.NoError(t, txn.Commit(t.Context()))
	require.ErrorContains(t, pending.Commit(t.Context()), "changed the definition")

	pending = a.adding("a")
	txn, current = b.begin()
	require.NoError(t, cleanup.Purge(t.Context(), txn, current))
	require.NoError(t, txn.Commit(t.Context()))
	require.ErrorContains(t, pending.Commit(t.Context()), "dropped")
	require.Empty(t, laketest.Files(t, a.dir, ""))
}

func TestUsedKeysOfVersion1AreReadAndLaterOnesRefused(t *testing.T) {
	with := func(name string) *catalog.Table {
		metadata, err := table.NewMetadata(iceberg.NewSchema(0), iceberg.UnpartitionedSpec, table.UnsortedSortOrder, "/t", iceberg.Properties{name: "1767225600000 42"})
		require.NoError(t, err)
		return (&catalog.Table{Ident: ident}).With(metadata)
	}
	stored := with("flightlake.used-key.v1.1hj7FXpLOC6S_NSoMMX6")
	require.Equal(t, &commit.Repeated{Key: "monday", SnapshotID: 42}, commit.CheckUnused(stored, "monday"))
	require.NoError(t, commit.CheckUnused(stored, "tuesday"))

	later := with("flightlake.used-key.v2.any")
	require.ErrorContains(t, commit.CheckUnused(later, "monday"), "version 2, from a newer flightlake")
	require.NoError(t, commit.CheckUnused(later, ""), "a write without a key needs none of them")
}
