package bind

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// Block is one SELECT of a query or of its views, with what its names have been bound to.
type Block struct {
	*syntax.Block
	text *boundText
}

// boundText is the text that a tree's offsets refer to, the edits that bind it, and its scans by the offsets of their names.
type boundText struct {
	sql   string
	edits []syntax.Edit
	scans map[int]*Scan
}

// Ref is a column of one of a block's Tables.
type Ref struct {
	Table int
	Scan  *Scan
	Field iceberg.NestedField
}

// ScanAt returns the scan for the name at an offset. It is nil for a view, or for other rows that are no table's.
func (b Block) ScanAt(offset int) *Scan { return b.text.scans[offset] }

// Scan is ScanAt for one of the Tables.
func (b Block) Scan(table int) *Scan { return b.ScanAt(b.Tables[table].Start) }

// From returns one of the Tables, which must have a scan, as an item of a FROM clause.
func (b Block) From(table int) string {
	return b.Scan(table).Relation.Name() + " AS " + quote.Name(b.Tables[table].Alias)
}

// SQL returns the bound text of a part of the block.
func (b Block) SQL(part syntax.Span) string {
	var edits []syntax.Edit
	for _, edit := range b.text.edits {
		if part.Start <= edit.Start && edit.End <= part.End {
			edits = append(edits, syntax.Edit{Start: edit.Start - part.Start, End: edit.End - part.Start, Text: edit.Text})
		}
	}
	return syntax.Splice(b.text.sql[part.Start:part.End], edits)
}

// Resolve finds the table's column that a name surely refers to. It finds none of an unsupported type.
func (b Block) Resolve(column syntax.Column) (_ Ref, found bool) {
	var refs []Ref
	for _, table := range column.Tables {
		if scan := b.Scan(table); scan != nil {
			for _, field := range scan.Source.Schema().Fields() {
				if column.Is(field.Name) {
					refs = append(refs, Ref{table, scan, field})
				}
			}
		}
	}
	if len(refs) != 1 || types.IsUnsupported(refs[0].Field) {
		return Ref{}, false
	}
	return refs[0], true
}

// Part returns a query for other SQL, which reads only some of the scans.
func (q *Query) Part(sql string, scans ...*Scan) *Query {
	part := q.Rewritten(sql, nil)
	part.Scans = slices.Clone(scans)
	return part
}
