package activity

import (
	"hash/maphash"
	"slices"
)

const (
	// These bound what the history holds of a statement.
	maxScans = 64
	// MaxMarks is of how many files it remembers the use.
	MaxMarks = 2048
)

// Scan is what pruning left of one table.
type Scan struct {
	// Table is Schema and Name together.
	Table, Schema, Name                                string
	FilesTotal, FilesScanned, BytesTotal, BytesScanned int64
	// FilesCounted were neither pruned nor read: their metadata had the answer.
	FilesCounted int64
	// Read and Counted have the Mark of each such file, unless there were too many.
	Read, Counted []Mark
}

// Mark stands for a file's path, in less room and without the values that a path may show.
type Mark uint64

var markSeed = maphash.MakeSeed()

// MarkOf returns the mark of a path. It holds only within the process.
func MarkOf(path string) Mark { return Mark(maphash.String(markSeed, path)) }

// Scans returns the first few scans that the totals are made of.
func (s Stats) Scans() []Scan {
	if s.scans == nil {
		return nil
	}
	return slices.Clone(*s.scans)
}

// AddScan counts a scan.
func (q *Query) AddScan(scan Scan) {
	q.Update(func(s *Stats) {
		s.FilesTotal, s.FilesScanned = s.FilesTotal+scan.FilesTotal, s.FilesScanned+scan.FilesScanned
		s.BytesTotal, s.BytesScanned = s.BytesTotal+scan.BytesTotal, s.BytesScanned+scan.BytesScanned
		if q.marks += len(scan.Read) + len(scan.Counted); q.marks > MaxMarks {
			scan.Read, scan.Counted = nil, nil
		}
		if scans := s.Scans(); len(scans) < maxScans {
			s.scans = new(append(scans, scan))
		}
	})
}
