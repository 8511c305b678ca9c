package verify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/scanplan"
)

// maxNamed damaged files are described in an error. Flight SQL's clients take only so much text.
const maxNamed = 8

// Report says what was checked of a table.
type Report struct {
	Snapshots, Files, Bytes int64
	// WithoutChecksums counts the data and delete files of which only the structure could be checked.
	WithoutChecksums int64
	// Warnings are numbers that disagree, where a writer may simply have misstated one.
	Warnings []string
	// Damaged are the locations of the files that failed.
	Damaged []string
}

// needed is a file as the table describes it.
type needed struct {
	bytes, rows int64
	holdsRows   bool
	// vectors are the deletion vectors in a Puffin file, by offset.
	vectors map[int64]scanplan.DeleteFile
}

type checker struct {
	table *catalog.Table
	files map[string]*needed

	mu       sync.Mutex
	report   Report
	problems map[string]error
}

// Table reads every file that any snapshot of a table needs, from its store and not from a cache. It goes on
// after damage, and then returns a report as well as an error of the class fault.Damaged.
func Table(ctx context.Context, t *catalog.Table) (Report, error) {
	uncached := *t
	uncached.Store = t.Store.Until(ctx).Uncached()
	c := &checker{table: &uncached, files: map[string]*needed{}, problems: map[string]error{}}
	if err := c.findFiles(ctx); err != nil {
		return Report{}, err
	}
	if err := parallel.Each(ctx, slices.Sorted(maps.Keys(c.files)), func(_ int, location string) error {
		err := c.checkFile(ctx, location)
		if err != nil {
			err = fmt.Errorf("%s: %w", location, err)
		}
		return c.note(location, err)
	}); err != nil {
		return Report{}, err
	}
	slices.Sort(c.report.Warnings)
	c.report.Damaged = slices.Sorted(maps.Keys(c.problems))
	return c.report, c.failure()
}

// note keeps the first damage found in a file, and returns any other error.
func (c *checker) note(location string, err error) error {
	if !errors.Is(err, fault.Damaged) {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.problems[location] == nil {
		c.problems[location] = err
	}
	return nil
}

func (c *checker) failure() error {
	damaged := c.report.Damaged
	if len(damaged) == 0 {
		return nil
	}
	var texts []string
	for _, location := range damaged[:min(len(damaged), maxNamed)] {
		texts = append(texts, c.problems[location].Error())
	}
	if len(damaged) > maxNamed {
		texts = append(texts, fmt.Sprintf("and %d more", len(damaged)-maxNamed))
	}
	return fault.Damaged.Errorf("table %s: %d of its files cannot be trusted:\n%s", c.table.Ident, len(damaged), strings.Join(texts, "\n"))
}

// findFiles reads the metadata file, the manifest lists and the manifests, and lists all that they refer to.
func (c *checker) findFiles(ctx context.Context) error {
	t := c.table
	if version := t.Written(); version != "" && t.Ident.Schema != catalog.TempSchema { // A temporary table's metadata is in memory.
		c.files[version] = &needed{rows: UnknownRows}
		_, err := catalog.Read(ctx, t.Store, t.Ident, version)
		if err := c.note(version, err); err != nil {
			return err
		}
	}
	planner := scanplan.NewPlanner(cache.Limits{}) // It keeps nothing, since each file is read once.
	for _, snapshot := range t.Metadata.Snapshots() {
		c.report.Snapshots++
		if snapshot.ManifestList != "" {
			c.files[snapshot.ManifestList] = &needed{rows: UnknownRows}
		}
		manifests, err := planner.Manifests(ctx, t.At(&snapshot, t.Schema).Scan(scanplan.Filter{}))
		if err == nil && snapshot.SnapshotID == t.HeadID() {
			c.compareTotals(snapshot, manifests)
		}
		if err := c.note(snapshot.ManifestList, err); err != nil {
			return err
		}
		for _, manifest := range manifests {
			if c.files[manifest.FilePath()] != nil {
				continue
			}
			c.files[manifest.FilePath()] = &needed{bytes: manifest.Length(), rows: UnknownRows}
			if err := c.note(manifest.FilePath(), c.readManifest(manifest)); err != nil {
				return err
			}
		}
	}
	ledger, err := commit.LedgerFiles(t, t.Metadata.Snapshots()...)
	if err := c.note(t.Written(), err); err != nil {
		return err
	}
	for location, file := range ledger {
		c.files[location] = &needed{bytes: file.Bytes, rows: file.Rows}
	}
	for statistics := range t.Metadata.Statistics() {
		c.files[statistics.StatisticsPath] = &needed{bytes: statistics.FileSizeInBytes, rows: UnknownRows}
	}
	for statistics := range t.Metadata.PartitionStatistics() {
		c.files[statistics.StatisticsPath] = &needed{bytes: statistics.FileSizeInBytes, rows: UnknownRows}
	}
	return nil
}

// compareTotals compares a snapshot's row count with its manifests'. A mismatch can reveal a commit that was made on
// top of a truncated manifest list.
func (c *checker) compareTotals(snapshot table.Snapshot, manifests []iceberg.ManifestFile) {
	var rows int64
	for _, manifest := range manifests {
		if manifest.AddedRows() < 0 || manifest.ExistingRows() < 0 {
			return
		}
		if manifest.ManifestContent() == iceberg.ManifestContentData {
			rows += manifest.AddedRows() + manifest.ExistingRows()
		}
	}
	if snapshot.Summary == nil {
		return
	}
	if total, stated := snapshot.Summary.Properties["total-records"]; stated && total != fmt.Sprint(rows) {
		c.report.Warnings = append(c.report.Warnings, fmt.Sprintf("snapshot %d has %d records, but its summary says %s", snapshot.SnapshotID, rows, total))
	}
}

func (c *checker) readManifest(manifest iceberg.ManifestFile) error {
	for entry, err := range scanplan.Entries(c.table.Store, manifest, true) {
		if err != nil {
			return err
		}
		file := entry.DataFile()
		n := c.files[file.FilePath()]
		if n == nil {
			n = &needed{bytes: file.FileSizeBytes(), rows: file.Count(), holdsRows: true}
			c.files[file.FilePath()] = n
		}
		offset, length, dataFile := file.ContentOffset(), file.ContentSizeInBytes(), file.ReferencedDataFile()
		if file.FileFormat() != iceberg.PuffinFile || offset == nil || length == nil || dataFile == nil {
			continue
		}
		if n.vectors == nil {
			n.vectors = map[int64]scanplan.DeleteFile{}
		}
		n.vectors[*offset] = scanplan.DeleteFile{
			Content:  scanplan.Content{Path: file.FilePath(), Format: iceberg.PuffinFile, Bytes: file.FileSizeBytes(), Rows: file.Count()},
			DataFile: *dataFile, Offset: *offset, Length: *length,
		}
	}
	return nil
}

func (c *checker) checkFile(ctx context.Context, location string) error {
	want := c.files[location]
	found, err := File(ctx, c.table.Store, location, want.bytes)
	if err != nil {
		return err
	}
	if found.Rows != UnknownRows && want.rows != UnknownRows && found.Rows != want.rows {
		return fault.Damaged.Errorf("it has %d rows, but its table says %d", found.Rows, want.rows)
	}
	for _, vector := range want.vectors { // Each must be where the manifest says, and have as many positions.
		if _, err := deletes.Read(c.table.Store, vector); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.report.Files++
	c.report.Bytes += found.Bytes
	if want.holdsRows && !found.Checksums {
		c.report.WithoutChecksums++
	}
	if want.bytes > 0 && found.Bytes != want.bytes {
		c.report.Warnings = append(c.report.Warnings, fmt.Sprintf("%s is whole and has %d bytes, but its table says %d", location, found.Bytes, want.bytes))
	}
	return nil
}
