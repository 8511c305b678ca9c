// Package joins compiles the language of the table function joins, such as (person % message) / person,
// to one SELECT. docs/joins.md describes the language.
//
// Joins stay a plain tree of JOINs, in which each table keeps its name. So a user's predicates, which
// pass through as text, can name those tables, and the optimizer can push them down to the scans.
// The caller must still parse the result and take it through the gate.
package joins

import (
	"fmt"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
)

// The limits. A selection can multiply columns and lengthen names, so a short text could otherwise
// compile to any size.
const (
	maxDepth     = 100
	maxParts     = 2000 // Tables, operators, methods and their arguments.
	maxNameBytes = 1024
	maxColumns   = 10_000
	maxSQLBytes  = 16 << 20
)

// Table is what a name in an expression stands for.
type Table struct {
	// SQL is what to put after FROM.
	SQL     string
	Columns []types.Column
	// Keys are the columns that identify a row, if they are known.
	Keys []string
}

// Compile returns the SELECT for an expression. It calls resolve for each mention of a table, from
// left to right, and only if the syntax is right. The result's columns have distinct names.
func Compile(text string, resolve func(name []string) (Table, error)) (string, error) {
	tree, err := parse(text)
	if err != nil {
		return "", err
	}
	r, err := compiler{source(text), resolve}.compile(tree)
	if err != nil {
		return "", err
	}
	if r.link.given() {
		return "", source(text).invalid(r.link.at, "~ and .on belong on the right side of a join, as in a + b.on(x)")
	}
	return r.sql(), nil
}

type compiler struct {
	source
	resolve func(name []string) (Table, error)
}

func (c compiler) compile(n *node) (r relation, err error) {
	if n.op == opTable {
		table, err := c.resolve(n.name)
		return tableRelation(n.name[len(n.name)-1], table), err
	}
	if r, err = c.compile(n.left); err != nil {
		return r, err
	}
	var right relation
	if n.right != nil {
		if right, err = c.compile(n.right); err != nil {
			return r, err
		}
	}
	// In a + b.on(x) % c, the condition is for the +, whose right side is all of b % c.
	link := r.link
	switch n.op {
	case opCommon:
		link.at, link.common = n.at, true
	case opOn:
		link.at, link.items = n.at, append(link.items, n.items...)
	case opFilter:
		r.where = append(r.where, n.predicate)
	case opAlias:
		r = r.renamed(n.name[0])
	case opID:
		err = c.identify(r, n)
	case opSelect:
		r, err = c.project(r, n)
	case opGroup:
		r, err = c.group(r, n)
	case opUnion:
		r, err = c.union(r, right, n)
	default:
		r, err = c.join(r, right, n)
	}
	r.link = link
	if err == nil && len(r.from) > maxSQLBytes {
		err = c.fail(fault.Exhausted, n.at, "the expression grows past the limit of %d MiB of SQL", maxSQLBytes>>20)
	}
	return r, err
}

// source is the text of an expression, into which errors point.
type source string

func (s source) invalid(at int, format string, args ...any) error {
	return s.fail(fault.Invalid, at, format, args...)
}

// fail returns an error that shows the line around a byte offset, with a caret under that.
func (s source) fail(kind fault.Kind, at int, format string, args ...any) error {
	const context = 40 // Characters on each side.
	head := string(s[:at])
	tail, _, _ := strings.Cut(string(s[at:]), "\n")
	before, after := []rune(head[strings.LastIndex(head, "\n")+1:]), []rune(tail)
	line, column := strings.Count(head, "\n")+1, len(before)+1
	before, after = before[max(len(before)-context, 0):], after[:min(len(after), context)]
	excerpt := strings.Map(func(r rune) rune { return max(r, ' ') }, string(before)+string(after)) // A tab would shift the caret.
	return kind.Errorf("line %d, column %d: %s\n  %s\n  %*s",
		line, column, fmt.Sprintf(format, args...), strings.TrimRight(excerpt, " "), len(before)+1, "^")
}
