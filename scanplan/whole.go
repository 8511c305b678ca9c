package scanplan

import (
	"errors"
	"fmt"
	"iter"
	"reflect"
	"strings"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// Avro has no end marker, so a manifest or a manifest list that is cut between two blocks reads as a shorter
// one. The functions here notice that by comparing each file with the counts in the one that refers to it.

// WrongTotalsProperty is set to true if a table's writer misstates the totals in its snapshots' summaries.
const WrongTotalsProperty = "flightlake.ignore-snapshot-totals"

// trackingIO wraps a store and records what it opens, to tell a failure to fetch a file from a failure to decode it.
type trackingIO struct {
	iceio.IO
	failed bool
	size   int64
	// checked says that the store has compared the file with a checksum.
	checked bool
	// fixHeader, unless nil, edits the Avro header of what is opened.
	fixHeader func(header)
}

func (w *trackingIO) Open(location string) (iceio.File, error) {
	file, err := w.IO.Open(location)
	if err != nil {
		w.failed = true
		return nil, err
	}
	if info, err := file.Stat(); err == nil {
		w.size = info.Size()
	}
	sealed, ok := file.(interface{ MatchedChecksum() bool })
	w.checked = ok && sealed.MatchedChecksum()
	if w.fixHeader == nil {
		return file, nil
	}
	mended, err := withMendedHeader(file, w.fixHeader)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return mended, nil
}

func (w *trackingIO) classify(err error) error {
	if w.failed {
		return fault.Missing(err)
	}
	return fault.Malformed(err)
}

// Entries yields a manifest's entries, or only the live ones. It ends with an error if the manifest has
// fewer than its manifest list says. Errors name the file.
func Entries(store iceio.IO, manifest iceberg.ManifestFile, onlyLive bool) iter.Seq2[iceberg.ManifestEntry, error] {
	return func(yield func(iceberg.ManifestEntry, error) bool) {
		fail := func(err error) {
			describeFailure(&err, "manifest", manifest.FilePath())
			yield(nil, err)
		}
		source, live := &trackingIO{IO: store, size: manifest.Length(), fixHeader: fixManifestHeader(manifest)}, 0
		for entry, err := range manifest.Entries(source, onlyLive) {
			if err != nil {
				fail(source.classify(err))
				return
			}
			if entry.Status() != iceberg.EntryStatusDELETED {
				live++
			}
			capitalizeFormat(entry.DataFile())
			if !yield(entry, nil) {
				return
			}
		}
		// The length is the weaker evidence: tools that rewrite the paths in a manifest leave it as it was.
		if listed, known := liveEntries(manifest); known && live < listed {
			fail(fault.Damaged.Errorf("it is cut short: it has %d live entries, but should have %d", live, listed))
		} else if !known && source.size < manifest.Length() {
			fail(fault.Damaged.Errorf("it is cut short: it has %d bytes, but should have %d", source.size, manifest.Length()))
		}
	}
}

// capitalizeFormat spells a file's format as iceberg-go's constants do. DuckDB, for one, writes "parquet".
func capitalizeFormat(file iceberg.DataFile) {
	if format := strings.ToUpper(string(file.FileFormat())); format != string(file.FileFormat()) {
		reflect.ValueOf(file).Elem().FieldByName("Format").SetString(format) // iceberg-go has no setter.
	}
}

// openList reads a snapshot's manifest list. A snapshot of format version 1 may name its manifests itself.
func openList(store iceio.IO, snapshot *table.Snapshot) (manifests []iceberg.ManifestFile, checked bool, err error) {
	source := &trackingIO{IO: store}
	if snapshot.ManifestList != "" {
		source.fixHeader = fixListHeader
	}
	if manifests, err = snapshot.Manifests(source); err != nil {
		return nil, false, source.classify(err)
	}
	return manifests, source.checked, nil
}

// liveEntries counts a manifest's added and existing entries. Some manifests of format version 1 have no counts.
func liveEntries(m iceberg.ManifestFile) (count int, known bool) {
	return int(m.AddedDataFiles()) + int(m.ExistingDataFiles()), m.AddedDataFiles() >= 0 && m.ExistingDataFiles() >= 0
}

// fileCounters name, for each kind of manifest, the counts of its files in a snapshot's summary.
var fileCounters = []struct {
	content                     iceberg.ManifestContent
	what, total, added, removed string
}{
	{iceberg.ManifestContentData, "data", "total-data-files", "added-data-files", "deleted-data-files"},
	{iceberg.ManifestContentDeletes, "delete", "total-delete-files", "added-delete-files", "removed-delete-files"},
}

// readList returns the manifests of a scan's snapshot, unless they have fewer files than the snapshot should.
//
// A summary's totals are optional, and a writer takes them over from the parent's, so one mistake stays
// in all later ones. A list that falls short of them is therefore still accepted if it has the files of its
// parent's list, plus and minus those that the snapshot added and removed.
//
// DuckDB does not count the deletion vectors that it replaces. So removals are also taken from the list itself,
// and from format version 3 the total of delete files counts for nothing once the parent has expired.
func readList(scan Scan) ([]iceberg.ManifestFile, error) {
	manifests, checked, err := openList(scan.IO, scan.Snapshot)
	if err != nil {
		return nil, err
	}
	summary := scan.Snapshot.Summary
	if checked || summary == nil || scan.Snapshot.ManifestList == "" || scan.Metadata.Properties().GetBool(WrongTotalsProperty, false) {
		return manifests, nil
	}
	for _, counter := range fileCounters {
		listed, err := countFiles(scan.IO, manifests, counter.content)
		if err != nil {
			return nil, err
		}
		total, added := summary.Properties.GetInt(counter.total, -1), summary.Properties.GetInt(counter.added, 0)
		if total >= 0 && listed >= max(total, added) {
			continue
		}
		want := max(total, added)
		// Without totals, only an append is sure to have kept what it does not say that it removed.
		if total >= 0 || summary.Operation == table.OpAppend {
			if before, known := countParentFiles(scan, counter.content); known {
				removed := max(summary.Properties.GetInt(counter.removed, 0), countRemoved(scan.Snapshot, manifests, counter.content))
				want = max(before-removed, 0) + added
				if total >= 0 {
					want = min(want, max(total, added))
				}
			} else if counter.content == iceberg.ManifestContentDeletes && scan.Metadata.Version() >= 3 {
				want = added
			}
		}
		if listed < want {
			return nil, fault.Damaged.Errorf("it is cut short: it has %d %s files, but its snapshot has %d. Put the file back from a backup, or roll "+
				"the table back; if the table's writer is known to miscount, set the table property %s to true", listed, counter.what, want, WrongTotalsProperty)
		}
	}
	return manifests, nil
}

// countFiles counts the live files of one kind, and opens only the manifests whose counts are not listed.
func countFiles(store iceio.IO, manifests []iceberg.ManifestFile, content iceberg.ManifestContent) (files int, _ error) {
	for _, manifest := range manifests {
		if manifest.ManifestContent() != content {
			continue
		}
		if count, known := liveEntries(manifest); known {
			files += count
			continue
		}
		for _, err := range Entries(store, manifest, true) {
			if err != nil {
				return 0, fmt.Errorf("count its files: %w", err)
			}
			files++
		}
	}
	return files, nil
}

// countRemoved counts the files of one kind that a snapshot's own manifests mark as deleted.
func countRemoved(snapshot *table.Snapshot, manifests []iceberg.ManifestFile, content iceberg.ManifestContent) (files int) {
	for _, manifest := range manifests {
		if manifest.ManifestContent() == content && manifest.SnapshotID() == snapshot.SnapshotID {
			files += max(int(manifest.DeletedDataFiles()), 0)
		}
	}
	return files
}

// countParentFiles is countFiles for the snapshot before the scan's, which may have expired or be unreadable.
func countParentFiles(scan Scan, content iceberg.ManifestContent) (files int, known bool) {
	if scan.Snapshot.ParentSnapshotID == nil {
		return 0, false
	}
	parent := scan.Metadata.SnapshotByID(*scan.Snapshot.ParentSnapshotID)
	if parent == nil {
		return 0, false
	}
	manifests, _, err := openList(scan.IO, parent)
	if err == nil {
		files, err = countFiles(scan.IO, manifests, content)
	}
	return files, err == nil
}
