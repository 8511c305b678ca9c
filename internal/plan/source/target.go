package source

import (
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/scanplan"
)

// Target is a table being written. Its scans have hidden columns too, which give each row's address: the number
// of its file in Files, and its position there.
type Target struct {
	Source
	// Filter narrows every scan of the target, beyond what the query itself says.
	Filter scanplan.Filter
	// OnlyFilter says that the queries have no other condition that could prune.
	OnlyFilter bool
	// Skip are the paths of files that no scan is to read.
	Skip map[string]bool
	// Files are those that any scan has read so far.
	Files []scanplan.File

	numbers map[string]int
}

// HiddenColumns are those that a scan of a Target adds: file, position, row id and sequence number.
func HiddenColumns() (columns []types.Column) {
	for _, quoted := range []string{types.FileColumn, types.PositionColumn, types.RowIDColumn, types.SequenceColumn} {
		columns = append(columns, types.Column{Name: strings.Trim(quoted, `"`), Type: types.Of(iceberg.Int64Type{})})
	}
	return columns
}

// Number returns a file's index in Files, to which it adds a file that is new.
func (t *Target) Number(file scanplan.File) int {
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
