package joins

import (
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// The operations other than joins, each as it is written. A join's is its symbol.
const (
	opTable  = ""
	opCommon = "~"
	opFilter = "|"
	opGroup  = "/"
	opUnion  = "&"
	opOn     = "on"
	opAlias  = "alias"
	opID     = "id"
	opSelect = "select"
)

var (
	methods = []string{opOn, opAlias, opID, opSelect}
	// precedence is higher for the operators that bind tighter. All associate to the left.
	precedence = map[string]int{"|": 1, "^": 2, "&": 3, "+": 4, "-": 4, "*": 5, "%": 5, "%>": 5, "%%": 5, "/": 5}
)

// node is a table, or an operation on left.
type node struct {
	op          string
	at          int
	left, right *node
	name        []string // A table's, or an alias.
	predicate   string   // A filter's.
	items       []item   // The arguments of a method or of a grouping.
}

// item is an argument: a name or SQL, and perhaps an arrow to another name.
type item struct {
	ref
	sql   string
	arrow bool
	to    ref
}

// ref is a name, which may be qualified by a table's.
type ref struct {
	at          int
	table, name string
	quoted      bool
}

type parser struct {
	scanner
	depth, parts int
}

func parse(text string) (*node, error) {
	p := parser{scanner: scanner{source: source(text)}}
	if at := strings.IndexByte(text, 0); at >= 0 {
		return nil, p.invalid(at, "the expression cannot hold a NUL character")
	}
	p.advance(0)
	tree := p.expression(1)
	if p.rest() != "" {
		p.expected("an operator")
	}
	return tree, p.err
}

// count returns the place of the next part, and holds the parts to their limit.
func (p *parser) count() int {
	if p.parts++; p.parts > maxParts {
		p.stop(fault.Exhausted, p.at, "an expression can have at most %d tables, operators, methods and arguments", maxParts)
	}
	return p.at
}

// expression reads operands for as long as the operators between them have at least a precedence.
func (p *parser) expression(least int) *node {
	left := p.operand()
	for op := p.symbol(); precedence[op] >= least; op = p.symbol() {
		left = &node{op: op, at: p.count(), left: left}
		p.accept(op)
		switch op {
		case opFilter:
			left.predicate = p.sql()
			if next := p.symbol(); next == "." || precedence[next] > precedence[op] {
				p.stop(fault.Invalid, p.at, "a filter binds last, so only another can follow it; put all before this in parentheses")
			}
		case opGroup:
			if p.accept("(") {
				left.items = p.items(op)
			} else {
				left.items = []item{{ref: p.ref("a table to group by")}}
			}
			if p.symbol() == "." {
				p.stop(fault.Invalid, p.at, "a method cannot follow what is grouped by; put the whole grouping in parentheses")
			}
		default:
			left.right = p.expression(precedence[op] + 1)
		}
	}
	return left
}

func (p *parser) operand() *node {
	n := &node{at: p.count()}
	if p.accept(opCommon) {
		n.op, n.left = opCommon, p.operand()
		return n
	}
	if p.accept("(") {
		if p.depth++; p.depth > maxDepth {
			p.stop(fault.Exhausted, n.at, "the expression nests deeper than the limit of %d", maxDepth)
		}
		n = p.expression(1)
		if !p.accept(")") {
			p.expected(`an operator or ")"`)
		}
		p.depth--
	} else {
		n.name = []string{p.name("a table")}
		for len(n.name) < 3 && p.acceptQualifier() {
			n.name = append(n.name, p.name("a name"))
		}
	}
	for p.accept(".") {
		n = p.method(n)
	}
	return n
}

// acceptQualifier passes a dot, unless that starts a method.
func (p *parser) acceptQualifier() bool {
	ahead := p.scanner
	if !ahead.accept(".") {
		return false
	}
	ahead.name("a name")
	return ahead.symbol() != "(" && p.accept(".")
}

func (p *parser) method(receiver *node) *node {
	n := &node{at: p.count(), left: receiver}
	name := p.name("a method")
	if n.op = strings.ToLower(name); !slices.Contains(methods, n.op) {
		p.stop(fault.Invalid, n.at, "no method %s: there are %s%s", name, strings.Join(methods, ", "), fault.Suggest(name, methods))
	}
	if !p.accept("(") {
		p.expected(`"("`)
	}
	if n.op != opAlias {
		n.items = p.items(n.op)
	} else {
		n.name = []string{p.name("an alias")}
		if !p.accept(")") {
			p.expected(`")"`)
		}
	}
	return n
}

// items reads the arguments of an operation, and the parenthesis after them.
func (p *parser) items(op string) (items []item) {
	if op == opSelect && p.accept(")") {
		return nil
	}
	for more := true; more; more = p.accept(",") {
		items = append(items, p.item(op))
	}
	if !p.accept(")") {
		p.expected(`"," or ")"`)
	}
	return items
}

func (p *parser) item(op string) (it item) {
	it.at = p.count()
	switch {
	case op == opID:
		it.name = p.name("a column")
	case op == opOn && p.symbol() == "(":
		it.sql = p.sql()
	case op == opOn:
		it.ref = p.ref("a column, or a SQL predicate in parentheses")
		if it.arrow = p.accept("->"); it.arrow {
			it.to = p.ref("a column of the right side")
		}
	case p.symbol() == "(":
		if it.sql, it.arrow = p.sql(), p.accept("->"); !it.arrow {
			p.expected("-> and a name for the column")
		}
		it.to = ref{at: p.at, name: p.name("a name for the column")}
	default:
		it.ref = p.ref("a table, a column, or SQL in parentheses")
		if it.arrow = p.accept("->"); !it.arrow {
			break
		}
		it.to.at = p.at
		if strings.HasPrefix(p.rest(), "''") && !strings.HasPrefix(p.rest(), "'''") {
			p.advance(2)
		} else {
			it.to.name = p.name("a prefix or a name")
		}
	}
	return it
}

func (p *parser) ref(what string) ref {
	r := ref{at: p.at, quoted: !word.MatchString(p.rest())}
	r.name = p.name(what)
	if p.acceptQualifier() {
		r.table, r.name = r.name, p.name("a column")
	}
	return r
}

// Tables returns the names that an expression reads, from left to right. There are none if its syntax is wrong.
func Tables(text string) [][]string {
	tree, err := parse(text)
	if err != nil {
		return nil
	}
	return tree.tables()
}

func (n *node) tables() [][]string {
	switch {
	case n == nil:
		return nil
	case n.op == opTable:
		return [][]string{n.name}
	case n.op == opGroup: // Its right side names tables of its left.
		return n.left.tables()
	}
	return append(n.left.tables(), n.right.tables()...)
}
