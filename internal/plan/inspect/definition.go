package inspect

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/table/constraint"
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
	var partition, order, properties []string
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
	maps.DeleteFunc(all, func(key, _ string) bool {
		return strings.HasPrefix(key, catalog.MaterializedPrefix) || constraint.Owns(key)
	})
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
	return fmt.Sprintf("CREATE %s %s (\n  %s\n)", kind, name, strings.Join(elements(t), ",\n  ")) + clauses
}

func clause(words string, items []string) string {
	if items == nil {
		return ""
	}
	return "\n" + words + " (" + strings.Join(items, ", ") + ")"
}

// Rules returns a table's rules, to be shown. If they cannot be read it has none to show, and a write says why.
func Rules(t *catalog.Table) constraint.Rules {
	rules, _ := constraint.Read(t)
	return rules
}

// elements returns a table's columns and constraints as its definition lists them.
func elements(t *catalog.Table) (elements []string) {
	rules := Rules(t)
	for _, field := range t.Schema.Fields() {
		element := quote.Name(field.Name) + " " + rules.Declaration(field)
		if column := rules.Columns[field.ID]; column.Identity != nil {
			element += " " + column.Identity.String()
		} else if value := rules.Default(field); value != "" {
			element += " DEFAULT " + value
		}
		if field.Doc != "" {
			element += " COMMENT " + quote.Text(field.Doc)
		}
		elements = append(elements, element)
	}
	if key, enforced := primaryKey(t); key != nil {
		var columns []string
		for _, field := range key {
			columns = append(columns, term(t, field.ID, iceberg.IdentityTransform{}))
		}
		element := "PRIMARY KEY (" + strings.Join(columns, ", ") + ")"
		if rules.KeyName != "" {
			element = "CONSTRAINT " + quote.Name(rules.KeyName) + " " + element
		}
		if !enforced {
			element += " NOT ENFORCED"
		}
		elements = append(elements, element)
	}
	for _, check := range rules.Checks {
		elements = append(elements, "CONSTRAINT "+quote.Name(check.Name)+" CHECK ("+check.SQL(t.Schema)+")")
	}
	return elements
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
