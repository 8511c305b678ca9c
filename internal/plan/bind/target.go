package bind

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/scanplan"
)

// The names by which generated SQL refers to the table that a write changes.
const (
	// TargetName is narrowed as the Target says, and has the hidden columns for a row's file,
	// position and lineage.
	TargetName = `"$$target"`
	// TableName is the plain table.
	TableName = `"$$table"`
)

// Target is a table being written.
type Target struct {
	Table *catalog.Table
	// Filter narrows every scan of the target, beyond what the query itself says.
	Filter scanplan.Filter
	// Skip are the paths of files that no scan is to read.
	Skip map[string]bool
	// Files are those that any scan has read so far.
	Files []scanplan.File

	numbers map[string]int
}

// HasLineage reports whether the table's rows have ids.
func (t *Target) HasLineage() bool { return t.Table.Metadata.Version() >= 3 }

func (t *Target) hiddenColumns() []types.Column {
	var columns []types.Column
	for _, quoted := range []string{types.FileColumn, types.PositionColumn, types.RowIDColumn, types.SequenceColumn} {
		columns = append(columns, types.Column{Name: strings.Trim(quoted, `"`), Type: types.Of(iceberg.Int64Type{})})
	}
	return columns
}

func (t *Target) number(file scanplan.File) int {
	number, ok := t.numbers[file.Path]
	if !ok {
		if t.numbers == nil {
			t.numbers = map[string]int{}
		}
		number, t.Files = len(t.Files), append(t.Files, file)
		t.numbers[file.Path] = number
	}
	return number
}

// TargetFilter returns the filter that Prune has found for the first scan of TargetName. The query must have one.
func (q *Query) TargetFilter() scanplan.Filter {
	return q.Scans[slices.IndexFunc(q.Scans, func(scan *Scan) bool { return scan.target != nil })].Filter
}
