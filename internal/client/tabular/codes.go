package tabular

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
)

func (c *column) setCodeRule(takesCodes bool, advice *Advice) {
	c.takesCodes, c.codeAdvice = takesCodes, advice
	for _, part := range c.parts {
		part.setCodeRule(takesCodes, advice)
	}
}

func codeAdvice(name string, t types.SQL) *Advice {
	spelled := t.Text
	if strings.ContainsAny(spelled, "([") {
		spelled = "'" + spelled + "'"
	}
	return advise("to read it as a number, add --type "+name+"="+spelled, asType(name, t.Text))
}

func (c *column) refusesCode(n *number) bool {
	return !c.takesCodes && (n.code || n.weakCode && !c.fractions)
}

// offerColumnar is offer for Parquet and Arrow. It stops at a code such as 007 in a column of text that is bound for a
// column of numbers, unless --type names that column. There is no other use for --type in these formats.
func (f *Files) offerColumnar(schema *arrow.Schema, next func() (arrow.RecordBatch, error), consume func(*Rows) error) error {
	unused := slices.Clone(f.options.Types)
	watched := make([]*column, schema.NumFields())
	for i, field := range schema.Fields() {
		bound := cmp.Or(findColumn(f.options.Table, field.Name), findColumn(f.options.Likely, field.Name))
		if bound == nil || !isNumeric(bound.Type) || !isString(field.Type) {
			continue
		}
		if typed := findColumn(f.options.Types, field.Name); typed != nil && (typed.Type.Text == bound.Type.Text || typed.Type.Kind == types.Varchar) {
			unused = slices.DeleteFunc(unused, func(c types.Column) bool { return c.Name == typed.Name })
		} else {
			watched[i] = &column{name: field.Name, sql: bound.Type, fractions: holdsFractions(bound.Type), codeAdvice: codeAdvice(field.Name, bound.Type)}
		}
	}
	if len(unused) > 0 || f.options.Columns != nil {
		return fault.Invalid.Errorf("--type and --columns are for text, and %s has its own names and types", f.inputs[0].name)
	}
	return f.offer(schema, inSlices(schema, func() (arrow.RecordBatch, error) {
		batch, err := next()
		for i := 0; i < len(watched) && batch != nil && err == nil; i++ {
			if watched[i] != nil {
				err = watched[i].findCode(batch.Column(i))
			}
		}
		return batch, err
	}), consume)
}

func isString(t arrow.DataType) bool {
	if dictionary, ok := t.(*arrow.DictionaryType); ok {
		t = dictionary.ValueType
	}
	return t.ID() == arrow.STRING || t.ID() == arrow.LARGE_STRING || t.ID() == arrow.STRING_VIEW
}

func (c *column) findCode(texts arrow.Array) error {
	for row := range texts.Len() {
		text := trimSpace(texts.ValueStr(row))
		if n, ok := parseNumber(text, '.'); ok && c.refusesCode(&n) {
			return fault.Invalid.Errorf("column %s: %w", c.name, c.refuse(value{text, bareCell}))
		}
	}
	return nil
}

// checkCodes refuses to load codes such as 007 into a numeric column, unless the user has named the type.
func (p planner) checkCodes(name string, bound types.SQL, found []*evidence) error {
	for i, e := range found {
		code := e.code
		if !holdsFractions(bound) {
			code = cmp.Or(code, e.weakCode)
		}
		if code.line > 0 {
			number := numberTypeName(holdsFractions(bound))
			return p.files[i].errorAt(code.line, "%.40q in column %s may be a code, which the table's %s would change; %w",
				code.text, name, bound.Text, advise(fmt.Sprintf("say what it is with --type %s=VARCHAR or --type %[1]s=%s", name, number),
					asType(name, "VARCHAR"), asType(name, number)))
		}
	}
	if !p.sawAll() {
		return errNeedsFullSurvey
	}
	return nil
}

// errNeedsFullSurvey asks for a survey of all rows before any is loaded.
var errNeedsFullSurvey = misfit{errors.New("the start of the files does not settle a type")}

func isNumeric(t types.SQL) bool {
	return t.Kind.IsInteger() || t.Kind.IsFloat() || t.Kind == types.Decimal
}

func holdsFractions(t types.SQL) bool { return t.Kind.IsFloat() || t.Scale > 0 }

func numberTypeName(fractions bool) string {
	if fractions {
		return "DOUBLE"
	}
	return "BIGINT"
}
