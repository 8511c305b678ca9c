package syntax_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// report is the lines of a command's output.
type report []string

// add appends a labelled value, unless it is empty.
func (r *report) add(label string, value any) {
	if text := show(value); text != `""` && text != "[]" {
		*r = append(*r, label+": "+text)
	}
}

// flags appends the labels that are true.
func (r *report) flags(flags map[string]bool) {
	for _, label := range slices.Sorted(maps.Keys(flags)) {
		if flags[label] {
			*r = append(*r, label)
		}
	}
}

// words spell the numbered constants, which are shown even when they are zero.
var words = map[any]string{
	syntax.Begin: "begin", syntax.Commit: "commit", syntax.Rollback: "rollback",
	syntax.Matched: "matched", syntax.NotMatched: "not matched", syntax.NotMatchedBySource: "not matched by source",
	syntax.Year: "year", syntax.Month: "month", syntax.Day: "day", syntax.Hour: "hour", syntax.Exact: "exact",
}

// describe returns a statement's kind, and then a line for each field.
func describe(statement any) []string {
	v := reflect.Indirect(reflect.ValueOf(statement))
	lines := []string{v.Type().Name()}
	for _, field := range fields(v) {
		lines = append(lines, "  "+field)
	}
	return lines
}

// fields shows the fields that are set, with those of embedded structs in line.
func fields(v reflect.Value) (shown []string) {
	for _, field := range reflect.VisibleFields(v.Type()) {
		if field.Anonymous || !field.IsExported() {
			continue
		}
		switch value := v.FieldByIndex(field.Index); {
		case value.IsZero() && (!value.CanInt() || words[value.Interface()] == ""):
		case value.Kind() == reflect.Bool:
			shown = append(shown, field.Name)
		case value.Kind() == reflect.Interface:
			shown = append(shown, field.Name+": "+reflect.Indirect(value.Elem()).Type().Name()+show(value.Interface()))
		default:
			shown = append(shown, field.Name+": "+show(value.Interface()))
		}
	}
	return shown
}

func show(value any) string {
	switch value := value.(type) {
	case syntax.Name:
		return strings.Join(value, "/") // A dot may be part of a name.
	case syntax.With:
		return string(value.SQL())
	case syntax.Argument:
		return show(syntax.Option{Name: value.Name, Value: string(value.Value)})
	case syntax.Option:
		return strings.TrimPrefix(value.Name+"="+value.Value, "=")
	case types.Column:
		text := strings.TrimSpace(value.Name + " " + showType(value.Type))
		if value.NotNull {
			text += " NOT NULL"
		}
		return text
	case []any:
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = reflect.TypeOf(item).Name() + show(item)
		}
		return strings.Join(items, ", ")
	case []syntax.ColumnOptions:
		if !slices.ContainsFunc(value, func(options syntax.ColumnOptions) bool { return options != syntax.ColumnOptions{} }) {
			return "[]"
		}
	case *types.SQL:
		return showType(*value)
	}
	switch v := reflect.Indirect(reflect.ValueOf(value)); {
	case v.Kind() == reflect.Struct:
		return "{" + strings.Join(fields(v), "; ") + "}"
	case v.Kind() == reflect.Slice:
		items := make([]string, v.Len())
		for i := range items {
			items[i] = show(v.Index(i).Interface())
		}
		return "[" + strings.Join(items, ", ") + "]"
	case v.Kind() == reflect.String && v.Len() == 0:
		return `""`
	case v.CanInt() && words[value] != "":
		return words[value]
	case v.Kind() == reflect.Map:
		return strings.TrimPrefix(fmt.Sprint(v), "map")
	default:
		return fmt.Sprint(v)
	}
}

// showType also spells the types that the parser builds itself, which have no text.
func showType(t types.SQL) string {
	name := map[types.Kind]string{
		types.Struct: "STRUCT", types.List: "LIST", types.Map: "MAP", types.Geography: "GEOGRAPHY", types.Unknown: "UNKNOWN",
	}[t.Kind]
	switch {
	case t.Labels != nil:
		return "ENUM" + show(t.Labels)
	case t.Width > 0:
		return fmt.Sprintf("FIXED(%d)", t.Width)
	case t.Fields != nil:
		return name + show(t.Fields)
	}
	return name + t.Text
}
