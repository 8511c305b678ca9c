package keys

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/constraint"
	"github.com/flightlake/flightlake/scd"
)

// Primary is a table's primary key.
type Primary struct {
	Columns []Key
	// Among is the condition for the rows that the key tells apart: in a table of versions, the open ones.
	Among syntax.UserSQL
	// reads are the ids of the columns on which it depends whether two rows break the key.
	reads    []int
	Enforced bool
}

// PrimaryOf returns a table's key, which has no columns if there is none.
func PrimaryOf(t *catalog.Table) Primary {
	fields, enforced := constraint.PrimaryKey(t.Schema, t.Properties())
	key := Primary{Among: "true", Enforced: enforced}
	for _, field := range fields {
		path := t.PathTo(field.ID)
		key.Columns, key.reads = append(key.Columns, Key{Field: field, Expr: path.SQL()}), append(key.reads, path[0].ID)
	}
	switch shape := resolve.Shape(t); scd.Type(shape["as"]) {
	case scd.History: // A key's open version is its latest row, so there never are two.
		key.Enforced = false
	case scd.SCD2:
		if end, found := t.Schema.FindFieldByNameCaseInsensitive(shape["end_column"]); found {
			key.Among = syntax.UserSQL(mergerule.DuckDB.IsOpen(quote.Name(end.Name), types.Of(end.Type), shape["open_end"]))
			key.reads = append(key.reads, end.ID)
		}
	default:
	}
	return key
}

// Names returns the names of the key's columns.
func (p Primary) Names() []string {
	names := make([]string, len(p.Columns))
	for i, column := range p.Columns {
		names[i] = column.Field.Name
	}
	return names
}

// of returns a query for the keys in a relation, as the columns that types.Numbered names.
func (p Primary) of(relation string) syntax.UserSQL {
	items := make([]string, len(p.Columns))
	for i, column := range p.Columns {
		items[i] = column.Expr + " AS " + quote.Name(types.Numbered(i))
	}
	return syntax.Sprintf("(SELECT %s FROM %s WHERE %s)", strings.Join(items, ", "), relation, p.Among)
}

// DependsOn reports whether a change to a column could make a row break the key.
func (p Primary) DependsOn(column iceberg.NestedField) bool {
	return slices.Contains(p.reads, column.ID)
}
