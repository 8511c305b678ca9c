package syntax

import (
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/duckdb"
)

// Expression is SQL that can stand in parentheses, taken apart as far as its logic and comparisons go.
type Expression struct {
	SQL string
	// Operator is AND, OR, IS NULL, IS NOT DISTINCT FROM, =, <, <=, > or >=; or "" for any other form.
	Operator string
	Operands []Expression
	// Names are all that could be columns.
	Names []Name
	// Opaque says that it has a subquery or a collation, so that its names and types do not tell all.
	Opaque bool
}

// Ordering is an item of ORDER BY.
type Ordering struct {
	Expression
	Descending, NullsFirst bool
}

// ParseExpression reads an expression that was given as a string.
func ParseExpression(conn *duckdb.Conn, text string) (Expression, error) {
	p, err := newFragmentParser(conn, text)
	if err != nil {
		return Expression{}, err
	}
	p.requireOneValue()
	expression := p.logic()
	return expression, p.err
}

// ParseOrdering reads what follows ORDER BY.
func ParseOrdering(conn *duckdb.Conn, text string) (items []Ordering, err error) {
	p, err := newFragmentParser(conn, text)
	if err != nil {
		return nil, err
	}
	p.requireOneValue()
	p.each(func(item *parser) {
		ordering := Ordering{Expression: item.before("ASC", "DESC", "NULLS").unwrapped().whole()}
		ordering.Descending, ordering.NullsFirst = item.direction()
		items = append(items, ordering)
	})
	return items, p.err
}

// requireOneValue refuses what would make several columns or rows, or take another's parameter.
func (p *parser) requireOneValue() {
	for i, token := range p.tokens {
		if token.Text == "?" || paramAt(p.tokens, i) != "" {
			p.unsupported("SQL within a text cannot have parameters")
		}
	}
	if function := p.callOf("COLUMNS", "unnest", "unlist"); function != "" {
		p.unsupported("it must give one value for a row, so %s can stand only within a subquery", function)
	}
}

func newFragmentParser(conn *duckdb.Conn, text string) (*parser, error) {
	p, err := newParser(conn, text)
	if err != nil {
		return nil, err
	}
	return p, checkBrackets(p)
}

// unwrapped uses up the tokens, and returns them without any parentheses around them all.
func (p *parser) unwrapped() *parser {
	if rest := *p; rest.at("(") && !rest.atSubquery() {
		if inside := rest.parenthesized(); rest.done() && len(new(*inside).before(",").tokens) == len(inside.tokens) {
			*p = rest
			return inside.unwrapped()
		}
	}
	return p.take(len(p.tokens))
}

// andTerms splits a condition at each AND, unless an OR binds less tightly.
func (p *parser) andTerms() (terms []*parser) {
	if rest := *p; len(rest.before("OR").tokens) < len(p.tokens) {
		return []*parser{p}
	}
	for more := true; more; more = p.accept("AND") {
		ranges := 0
		terms = append(terms, p.until(func(i int) bool {
			if is(p.tokens[i], "BETWEEN") {
				ranges++
			} else if is(p.tokens[i], "AND") {
				ranges--
			}
			return ranges < 0
		}))
	}
	return terms
}

// whole uses up the tokens as an expression that is not taken apart.
func (p *parser) whole() (e Expression) {
	e.Opaque = p.has("SELECT", "COLLATE") || p.count("( FROM") > 0
	for rest := p.trial(); !rest.done(); {
		if !isWord(rest.tokens[0]) {
			rest.take(1)
			continue
		}
		name := Name{rest.identifier()}
		for len(rest.tokens) > 1 && isWord(rest.tokens[1]) && rest.accept(".") {
			name = append(name, rest.identifier())
		}
		if len(name) > 1 || !rest.at("(") {
			e.Names = append(e.Names, name)
		}
	}
	e.SQL = p.text("an expression")
	return e
}

func (p *parser) logic() Expression {
	p = p.unwrapped()
	e := new(*p).whole()
	var parts []*parser
	if e.Operator, parts = "AND", new(*p).andTerms(); len(parts) == 1 {
		e.Operator, parts = "OR", nil
		for rest, more := *p, true; more; more = rest.accept("OR") {
			parts = append(parts, rest.before("OR"))
		}
	}
	if len(parts) == 1 {
		e.Operator, e.Operands = p.trial().comparison()
		return e
	}
	for _, part := range parts {
		e.Operands = append(e.Operands, part.logic())
	}
	return e
}

// loose are the operators that bind no more tightly than a comparison, or that change what one means.
var loose = strings.Fields("= == < <= > >= <> != -> IS ISNULL NOTNULL NOT BETWEEN SYMMETRIC IN LIKE ILIKE SIMILAR GLOB ANY ALL SOME AND")

// comparison takes apart a condition that has only one such operator.
func (p *parser) comparison() (operator string, operands []Expression) {
	next := func() Expression { return p.before(loose...).unwrapped().whole() }
	operands = []Expression{next()}
	switch operator = p.oneOf("=", "==", "<", "<=", ">", ">=", "IS NULL", "IS NOT DISTINCT FROM", "BETWEEN"); operator {
	case "IS NULL":
	case "BETWEEN":
		compare := func(operator string) Expression {
			value, bound := operands[0], next()
			return Expression{
				SQL: "(" + value.SQL + ") " + operator + " (" + bound.SQL + ")", Operator: operator, Operands: []Expression{value, bound},
				Names: slices.Concat(value.Names, bound.Names), Opaque: value.Opaque || bound.Opaque,
			}
		}
		lower := compare(">=")
		operator, operands = p.expect("AND"), []Expression{lower, compare("<=")}
	default:
		operator, operands = strings.Replace(operator, "==", "=", 1), append(operands, next())
	}
	p.expectEnd()
	if p.err != nil || operator == "" {
		return "", nil
	}
	return operator, operands
}

// EqualsText returns the parts of a condition of the form column = 'text'.
func EqualsText(conn *duckdb.Conn, condition UserSQL) (column, text string, found bool) {
	p, err := newParser(conn, string(condition))
	if err != nil || len(p.tokens) != 3 || !isWord(p.tokens[0]) || !is(p.tokens[1], "=") || p.tokens[2].Text[0] != '\'' {
		return "", "", false
	}
	return unquote(p.tokens[0]), unquote(p.tokens[2]), true
}
