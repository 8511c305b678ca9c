package constraint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
)

// Paths returns the distinct fields that a condition reads. The path of one that the schema lacks is nil.
func (c Check) Paths(schema *iceberg.Schema) (paths []types.Path) {
	seen := map[int]bool{0: true}
	for _, part := range c.Parts {
		if !seen[part.Field] {
			paths, seen[part.Field] = append(paths, types.PathTo(schema.Fields(), part.Field)), true
		}
	}
	return paths
}

func isMissing(path types.Path) bool { return path == nil }

// SQL returns a condition with the names that its fields have in a schema.
func (c Check) SQL(schema *iceberg.Schema) string {
	var sql strings.Builder
	for _, part := range c.Parts {
		sql.WriteString(part.Text)
		if part.Field == 0 {
			continue
		}
		names := types.FieldNames(types.PathTo(schema.Fields(), part.Field))
		for i, name := range names {
			names[i] = quote.Name(name)
		}
		sql.WriteString(strings.Join(names, "."))
	}
	return sql.String()
}

// Test is one rule as SQL over a row.
type Test struct {
	// Violation is an expression that says how the row breaks the rule, or is NULL if it does not.
	Violation string
	// Columns are the ids of those that it reads.
	Columns []int
	// Check is the rule, unless that is a column's type.
	Check *Check
}

// Tests returns those of the columns' types, and then those of the checks, which may rely on the types.
func (r Rules) Tests(schema *iceberg.Schema) (tests []Test) {
	if !r.Restricts() {
		return nil
	}
	for _, field := range schema.Fields() {
		if violation := anywhereIn(quote.Name(field.Name), field, field.Name, 0, r.misfit); violation != "" {
			tests = append(tests, Test{Violation: violation, Columns: []int{field.ID}})
		}
	}
	for _, check := range r.Checks {
		tests = append(tests, check.test(schema))
	}
	return tests
}

func (c Check) test(schema *iceberg.Schema) Test {
	test, condition := Test{Check: &c}, c.SQL(schema)
	var names, values []string
	for _, path := range c.Paths(schema) {
		names, values = append(names, path.String()), append(values, shown(path.SQL()))
		test.Columns = append(test.Columns, path[0].ID)
	}
	message := quote.Text(fmt.Sprintf("constraint %q, CHECK (%.300s), fails", c.Name, condition))
	if names != nil {
		message += " || " + quote.Text(" for ("+strings.Join(names, ", ")+") = (") + " || concat_ws(', ', " + strings.Join(values, ", ") + ") || ')'"
	}
	test.Violation = fmt.Sprintf("CASE WHEN NOT CAST((%s\n) AS BOOLEAN) THEN %s END", condition, message)
	return test
}

func shown(expr string) string { return "coalesce(left(CAST(" + expr + " AS VARCHAR), 100), 'NULL')" }

// misfit returns the Violation for a field that is JSON or ENUM, and "" for any other.
func (r Rules) misfit(expr string, field iceberg.NestedField, path string) string {
	column := r.Columns[field.ID]
	if !column.restricts() || types.Of(field.Type).Kind != types.Varchar {
		return ""
	}
	fits := "json_valid(" + expr + ")"
	if !column.JSON {
		fits = "list_contains([" + column.labels() + "], " + expr + ")"
	}
	return fmt.Sprintf("CASE WHEN NOT %s THEN %s || %s || %s END", fits,
		quote.Text(fmt.Sprintf("column %q: the value ", path)), shown(expr), quote.Text(fmt.Sprintf(" does not fit %.300s", r.Type(field))))
}

// FindNull returns the Violation for NULL in those fields of a column that have some ids, or "" if it has none of them.
func FindNull(column iceberg.NestedField, ids map[int]bool) string {
	return anywhereIn(quote.Name(column.Name), column, column.Name, 0, func(expr string, field iceberg.NestedField, path string) string {
		if !ids[field.ID] {
			return ""
		}
		return fmt.Sprintf("CASE WHEN %s IS NULL THEN %s END", expr, quote.Text(fmt.Sprintf("column %q is to be NOT NULL, but a row has NULL in it", path)))
	})
}

// anywhereIn joins the Violations that a rule gives for a field and for all the fields within it. Each may be "".
func anywhereIn(expr string, field iceberg.NestedField, path string, depth int, rule func(string, iceberg.NestedField, string) string) string {
	var violations []string
	if own := rule(expr, field, path); own != "" {
		violations = append(violations, own)
	}
	kind, item := types.Of(field.Type).Kind, quote.Name(fmt.Sprint(types.Hidden, "item", depth))
	for i, part := range types.Children(field.Type) {
		input, items := item, expr
		switch kind {
		case types.Struct:
			input = types.Extract(expr, part.Name)
		case types.Map:
			items = []string{"map_keys", "map_values"}[i] + "(" + expr + ")"
		}
		switch violation := anywhereIn(input, part, path+"."+part.Name, depth+1, rule); {
		case violation == "":
		case kind == types.Struct:
			violations = append(violations, fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN %s END", expr, violation))
		default:
			violations = append(violations, fmt.Sprintf("list_min(list_transform(%s, lambda %s: %s))", items, item, violation))
		}
	}
	if violations == nil {
		return ""
	}
	return "coalesce(" + strings.Join(violations, ", ") + ")"
}

func (c Column) labels() string {
	texts := slices.Clone(c.Enum)
	for i, label := range texts {
		texts[i] = quote.Text(label)
	}
	return strings.Join(texts, ", ")
}

// Type spells a field's type as its definition did, with JSON and ENUM at any depth.
func (r Rules) Type(field iceberg.NestedField) string { return r.spell(field, false) }

// Declaration is Type with NOT NULL, at every depth at which a definition can have it.
func (r Rules) Declaration(field iceberg.NestedField) string { return r.spell(field, true) }

func (r Rules) spell(field iceberg.NestedField, notNull bool) string {
	text, parts := types.Declared(field.Type), types.Children(field.Type)
	optional := func(part iceberg.NestedField) string {
		part.Required = false
		return r.spell(part, notNull)
	}
	switch column, kind := r.Columns[field.ID], types.Of(field.Type).Kind; {
	case kind == types.Varchar && column.JSON:
		text = "JSON"
	case kind == types.Varchar && column.Enum != nil:
		text = "ENUM(" + column.labels() + ")"
	case kind == types.List:
		text = optional(parts[0]) + "[]"
	case kind == types.Map:
		text = "MAP(" + optional(parts[0]) + ", " + r.spell(parts[1], notNull) + ")"
	case kind == types.Struct:
		items := make([]string, len(parts))
		for i, part := range parts {
			items[i] = quote.Name(part.Name) + " " + r.spell(part, notNull)
		}
		text = "STRUCT(" + strings.Join(items, ", ") + ")"
	}
	if field.Required && notNull {
		text += " NOT NULL"
	}
	return text
}

// Default returns a field's default as SQL, whether the rules or the field have it. It is "" if there is none.
func (r Rules) Default(field iceberg.NestedField) string {
	return cmp.Or(r.Columns[field.ID].Default, types.DefaultText(field.WriteDefault, field.Type))
}

// Generated returns ALWAYS or BY DEFAULT.
func (i Identity) Generated() string {
	if i.Always {
		return "ALWAYS"
	}
	return "BY DEFAULT"
}

// String returns the clause that defines the identity.
func (i Identity) String() string {
	clause := "GENERATED " + i.Generated() + " AS IDENTITY"
	if i.Start != 1 || i.Increment != 1 {
		clause += fmt.Sprintf(" (START WITH %d INCREMENT BY %d)", i.Start, i.Increment)
	}
	return clause
}

// Written returns a field as the target of a conversion: with types.JSON wherever it was declared so.
func (r Rules) Written(field iceberg.NestedField) iceberg.NestedField {
	if r.Columns[field.ID].JSON && field.Type.Equals(iceberg.StringType{}) {
		field.Type = types.JSON{}
	} else if parts := slices.Clone(types.Children(field.Type)); parts != nil && len(r.Columns) > 0 {
		for i, part := range parts {
			parts[i] = r.Written(part)
		}
		field.Type = types.WithChildren(field.Type, parts)
	}
	return field
}

// Remarks returns a column's comment, and the clauses for its identity and for the checks that read it.
func (r Rules) Remarks(schema *iceberg.Schema, field iceberg.NestedField) (remarks []string) {
	if field.Doc != "" {
		remarks = append(remarks, field.Doc)
	}
	if identity := r.Columns[field.ID].Identity; identity != nil {
		remarks = append(remarks, identity.String())
	}
	for _, check := range r.Checks {
		if slices.ContainsFunc(check.Paths(schema), func(path types.Path) bool { return path[0].ID == field.ID }) {
			remarks = append(remarks, "CHECK ("+check.SQL(schema)+")")
		}
	}
	return remarks
}
