package inspect

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/table/materialized"
)

// Dialect names our SQL in a view's metadata.
const Dialect = "duckdb"

// ViewSQL returns a view's query in our dialect, or else in the first one that it has.
func ViewSQL(t *catalog.Table) (sql, dialect string) {
	for _, r := range slices.Backward(t.View.CurrentVersion().Representations) {
		if sql, dialect = r.Sql, strings.ToLower(r.Dialect); dialect == Dialect {
			break
		}
	}
	return sql, dialect
}

// Definition returns the statement that creates a table or view like this one.
func Definition(t *catalog.Table) string {
	kind, name := strings.ToUpper(t.Kind()), quote.Name(t.Ident.Schema)+"."+quote.Name(t.Ident.Name)
	if t.Ident.Schema == catalog.TempSchema {
		kind, name = "TEMPORARY "+kind, quote.Name(t.Ident.Name)
	}
	if t.View != nil {
		sql, _ := ViewSQL(t)
		return fmt.Sprintf("CREATE %s %s AS %s", kind, name, sql)
	}
	var elements, keys, partition, order, properties []string
	for _, field := range t.Schema.Fields() {
		element := quote.Name(field.Name) + " " + declaration(field)
		if value := types.DefaultText(field.WriteDefault, field.Type); value != "" {
			element += " DEFAULT " + value
		}
		elements = append(elements, element)
	}
	for _, id := range t.Schema.IdentifierFieldIDs {
		keys = append(keys, term(t, id, iceberg.IdentityTransform{}))
	}
	if keys != nil {
		elements = append(elements, "PRIMARY KEY ("+strings.Join(keys, ", ")+")")
	}
	spec := t.Metadata.PartitionSpec()
	for _, field := range spec.Fields() {
		if !field.Transform.Equals(iceberg.VoidTransform{}) {
			partition = append(partition, term(t, field.SourceID(), field.Transform))
		}
	}
	for _, field := range t.Metadata.SortOrder().Fields() {
		order = append(order, term(t, field.SourceID(), field.Transform)+strings.ToUpper(fmt.Sprint(" ", field.Direction, " ", strings.ReplaceAll(string(field.NullOrder), "-", " "))))
	}
	all := allProperties(t)
	delete(all, table.DefaultNameMappingKey) // Its ids are those of this table alone.
	maps.DeleteFunc(all, func(key, _ string) bool { return strings.HasPrefix(key, catalog.MaterializedPrefix) })
	for _, key := range slices.Sorted(maps.Keys(all)) {
		properties = append(properties, quote.Text(key)+" = "+quote.Text(all[key]))
	}
	clauses := clause("PARTITIONED BY", partition) + clause("SORTED BY", order) + clause("WITH", properties)
	if view, err := materialized.Read(t); err == nil {
		session := ""
		if view.Definition.Schema != t.Ident.Schema || view.TimeZone != "UTC" {
			session = fmt.Sprintf("-- Made in the schema %q and the time zone %q.\n", view.Definition.Schema, view.TimeZone)
		}
		return session + "CREATE MATERIALIZED VIEW " + name + clauses + "\nAS " + view.SQL
	}
	return fmt.Sprintf("CREATE %s %s (\n  %s\n)", kind, name, strings.Join(elements, ",\n  ")) + clauses
}

func clause(words string, items []string) string {
	if items == nil {
		return ""
	}
	return "\n" + words + " (" + strings.Join(items, ", ") + ")"
}

// declaration spells a field's type with NOT NULL at every depth at which a definition can have it.
func declaration(field iceberg.NestedField) string {
	text, parts := types.Declared(field.Type), types.Children(field.Type)
	switch types.Of(field.Type).Kind {
	case types.List:
		text = declaration(iceberg.NestedField{Type: parts[0].Type}) + "[]"
	case types.Map:
		text = "MAP(" + declaration(iceberg.NestedField{Type: parts[0].Type}) + ", " + declaration(parts[1]) + ")"
	case types.Struct:
		items := make([]string, len(parts))
		for i, part := range parts {
			items[i] = quote.Name(part.Name) + " " + declaration(part)
		}
		text = "STRUCT(" + strings.Join(items, ", ") + ")"
	}
	if field.Required {
		text += " NOT NULL"
	}
	return text
}

func term(t *catalog.Table, id int, transform iceberg.Transform) string {
	var parts []string
	for _, field := range t.PathTo(id) {
		parts = append(parts, quote.Name(field.Name))
	}
	column := strings.Join(parts, ".")
	switch name, width, sized := strings.Cut(strings.TrimSuffix(transform.String(), "]"), "["); {
	case sized:
		return name + "(" + width + ", " + column + ")"
	case name != "identity":
		return name + "(" + column + ")"
	}
	return column
}
