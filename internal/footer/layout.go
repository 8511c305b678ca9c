package footer

import (
	"fmt"
	"strings"
	"unique"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/types"
)

// NoID is the id of a column that has none.
const NoID = -1

// Layout is a file's columns. Files with equal keys can be read by the same SQL.
type Layout struct {
	Key     unique.Handle[string]
	Columns []Column
}

// Column is a column, or a part of one, as DuckDB will present it.
type Column struct {
	Name string
	ID   int
	// Kind is Struct, List or Map; Blob or Timestamp for a leaf that DuckDB reads as such; else zero.
	Kind  types.Kind
	Parts []Column
}

// Layout returns the file's layout.
func (f *Footer) Layout() *Layout {
	var key strings.Builder
	for _, element := range f.meta.FileMetaData.Schema[1:] {
		fmt.Fprintf(&key, "%q %d %d;", element.Name, element.GetFieldID(), element.GetNumChildren())
	}
	for i := range f.meta.Schema.NumColumns() {
		column := f.meta.Schema.Column(i)
		fmt.Fprint(&key, column.PhysicalType(), column.TypeLength(), column.MaxRepetitionLevel(), column.LogicalType(), ";")
	}
	return &Layout{Key: unique.Make(key.String()), Columns: parts(f.meta.Schema.Root())}
}

func parts(group *schema.GroupNode) []Column {
	columns := make([]Column, group.NumFields())
	for i := range columns {
		node := group.Field(i)
		if columns[i] = newColumn(node); node.RepetitionType() == parquet.Repetitions.Repeated {
			columns[i] = Column{Name: node.Name(), ID: columns[i].ID, Kind: types.List, Parts: []Column{columns[i]}}
		}
	}
	return columns
}

func newColumn(node schema.Node) Column {
	column := Column{Name: node.Name(), ID: max(int(node.FieldID()), NoID)}
	group, nested := node.(*schema.GroupNode)
	if !nested {
		column.Kind = leafKind(node.(*schema.PrimitiveNode))
		return column
	}
	var repeated *schema.GroupNode
	if group.NumFields() == 1 {
		repeated, _ = group.Field(0).(*schema.GroupNode)
	}
	switch converted := group.ConvertedType(); {
	case (converted == schema.ConvertedTypes.Map || converted == schema.ConvertedTypes.MapKeyValue) && repeated != nil:
		column.Kind, column.Parts = types.Map, parts(repeated)
	case converted != schema.ConvertedTypes.List || group.NumFields() != 1:
		column.Kind, column.Parts = types.Struct, parts(group)
	case repeated != nil && repeated.NumFields() == 1 && repeated.Name() != "array" && repeated.Name() != node.Name()+"_tuple":
		column.Kind, column.Parts = types.List, parts(repeated)
	default: // In Parquet's older lists, the repeated node is itself the element.
		column.Kind, column.Parts = types.List, []Column{newColumn(group.Field(0))}
	}
	return column
}

func leafKind(node *schema.PrimitiveNode) types.Kind {
	timestamp, isTimestamp := node.LogicalType().(schema.TimestampLogicalType)
	switch physical := node.PhysicalType(); {
	case physical == parquet.Types.Int96, isTimestamp && !timestamp.IsAdjustedToUTC():
		return types.Timestamp
	case (physical == parquet.Types.ByteArray || physical == parquet.Types.FixedLenByteArray) && node.LogicalType().IsNone():
		return types.Blob
	}
	return 0
}

const layoutCacheBytes = 32 << 20

// Layouts remembers the layouts of files, which never change.
type Layouts struct{ byFile, byKey *cache.LRU[*Layout] }

// NewLayouts returns an empty cache.
func NewLayouts() *Layouts {
	limits := cache.Limits{MaxBytes: layoutCacheBytes}
	return &Layouts{cache.NewLRU[*Layout](limits), cache.NewLRU[*Layout](limits)}
}

// Get returns the layout of the file at a location, if it is known.
func (l *Layouts) Get(location string) (*Layout, bool) { return l.byFile.Get(location) }

// Add records a file's layout, and returns the copy of it that all such files share.
func (l *Layouts) Add(location string, f *Footer) *Layout {
	layout := f.Layout()
	key := layout.Key.Value()
	shared, _ := l.byKey.Load(key, func() (*Layout, int64, error) { return layout, 3 * int64(len(key)), nil })
	l.byFile.Add(location, shared, int64(len(location))+150)
	return shared
}
