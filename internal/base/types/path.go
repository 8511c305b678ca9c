package types

import (
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
)

// Path leads from a column through structs to a field.
type Path []iceberg.NestedField

// FindPath resolves a column's name, followed by the names of struct fields.
func FindPath(fields []iceberg.NestedField, names []string) (Path, error) {
	var path Path
	for _, name := range names {
		candidates := FieldNames(fields)
		i := quote.Match(name, candidates)
		if i < 0 {
			return nil, fault.Invalid.Errorf("no column %q%s", strings.Join(names, "."), fault.Suggest(name, candidates))
		}
		path = append(path, fields[i])
		fields = structFields(fields[i].Type)
	}
	return path, nil
}

// PathTo finds a field by its id. It returns nil if the field is absent, or in a list or a map.
func PathTo(fields []iceberg.NestedField, id int) Path {
	for _, field := range fields {
		if field.ID == id {
			return Path{field}
		}
		if rest := PathTo(structFields(field.Type), id); rest != nil {
			return append(Path{field}, rest...)
		}
	}
	return nil
}

// Leaves returns the paths of all primitive fields outside lists and maps.
func Leaves(fields []iceberg.NestedField) []Path {
	var paths []Path
	for _, field := range fields {
		if Children(field.Type) == nil {
			paths = append(paths, Path{field})
		}
		for _, rest := range Leaves(structFields(field.Type)) {
			paths = append(paths, append(Path{field}, rest...))
		}
	}
	return paths
}

func structFields(t iceberg.Type) []iceberg.NestedField {
	if s, ok := t.(*iceberg.StructType); ok {
		return s.FieldList
	}
	return nil
}

// Field returns the field at the end of the path.
func (p Path) Field() iceberg.NestedField { return p[len(p)-1] }

// String returns the dotted name.
func (p Path) String() string { return strings.Join(FieldNames(p), ".") }

// SQL returns the expression that reads the field.
func (p Path) SQL() string {
	expr := quote.Name(p[0].Name)
	for _, field := range p[1:] {
		expr = Extract(expr, field.Name)
	}
	return expr
}

// IsColumn reports whether the path is a whole column.
func (p Path) IsColumn() bool { return len(p) == 1 }

// Extract returns the expression for one field of a struct.
func Extract(expr, field string) string {
	return "struct_extract(" + expr + ", " + quote.Text(field) + ")"
}
