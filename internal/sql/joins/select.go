package joins

import (
	"cmp"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
)

// pick is an argument of a selection or grouping, with its names resolved.
type pick struct {
	// leaf is that of the columns, and whole says that it was named in place of them.
	leaf  *leaf
	whole bool
	// columns are the leaf's, and names what each is to be called.
	columns []column
	names   []string
}

// pick resolves an argument other than SQL. A table's columns get its name as a prefix if prefixed is set.
func (c compiler) pick(among leaves, it item, prefixed bool) (pick, error) {
	l := among.named(it.name)
	if l != nil && it.table == "" {
		p, prefix := pick{leaf: l, whole: true, columns: leaves{l}.columns()}, it.to.name
		if prefixed && !it.arrow {
			prefix = l.name + "_"
		}
		for _, col := range p.columns {
			p.names = append(p.names, prefix+col.Name)
		}
		return p, nil
	}
	if it.table == "" && among.find(it.name) == nil {
		hint := fault.Suggest(it.name, append(among.names(), among.columnNames()...))
		if len(among) == 1 { // As in a + b / a.
			hint = cmp.Or(hint, ".") + " To take a whole join, put that in parentheses"
		}
		return pick{}, c.invalid(it.at, "no table or column %s in %s%s", it.name, among, hint)
	}
	col, err := c.lookupOne(among, it.ref)
	return pick{leaf: col.leaf, columns: []column{col}, names: []string{cmp.Or(it.to.name, col.Name)}}, err
}

// projection gathers the output of a selection or grouping, which becomes one leaf.
type projection struct {
	output
	// first is the first leaf that gave a column, and newNames has what its columns are now called.
	first    *leaf
	newNames map[string]string
}

func (p *projection) addColumn(sql string, c column, name string) {
	p.add(sql, types.Column{Name: name, Type: c.Type, NotNull: c.NotNull})
	if p.first == nil {
		p.first, p.newNames = c.leaf, map[string]string{}
	}
	if c.leaf == p.first && p.newNames[c.Name] == "" {
		p.newNames[c.Name] = p.columns[len(p.columns)-1].Name
	}
}

// result takes after the first leaf, and keeps its keys if they are all in the output.
func (p *projection) result(of relation, clauses string) relation {
	first := cmp.Or(p.first, of.leaves[0])
	l := leaf{name: first.name, table: first.table, columns: p.columns}
	for _, key := range first.ids() {
		l.keys = append(l.keys, p.newNames[key.Name])
	}
	if slices.Contains(l.keys, "") {
		l.keys = nil
	}
	l.chosen = first.chosen && l.keys != nil
	return subquery(l, of.selecting(&p.output)+clauses)
}

func (c compiler) checkWidth(p *projection, at int) error {
	if len(p.columns) > maxColumns {
		return c.fail(fault.Exhausted, at, "a result can have at most %d columns", maxColumns)
	}
	return nil
}

// project carries out .select.
func (c compiler) project(r relation, n *node) (relation, error) {
	out, items := &projection{}, n.items
	if len(items) == 1 && (items[0].isWord("true") || items[0].isWord("false")) {
		for _, col := range r.leaves.columns() {
			if items[0].isWord("false") || !out.has(col.Name) {
				out.addColumn(col.sql(), col, col.Name)
			}
		}
		return out.result(r, ""), nil
	}
	if items == nil {
		for _, l := range r.leaves {
			items = append(items, item{ref: ref{at: n.at, name: l.name}})
		}
	}
	for _, it := range items {
		if it.sql != "" {
			out.add(it.sql, types.Column{Name: it.to.name})
			continue
		}
		p, err := c.pick(r.leaves, it, true)
		if err = cmp.Or(err, c.checkWidth(out, it.at)); err != nil {
			return r, err
		}
		for i, col := range p.columns {
			out.addColumn(col.sql(), col, p.names[i])
		}
	}
	return out.result(r, ""), c.checkWidth(out, n.at)
}

func (it item) isWord(word string) bool {
	return !it.quoted && !it.arrow && it.table == "" && strings.EqualFold(it.name, word)
}

// group carries out /.
func (c compiler) group(r relation, n *node) (relation, error) {
	out, counted := &projection{}, slices.Clone(r.leaves)
	var keys []string
	for _, it := range n.items {
		if it.sql != "" {
			out.add(it.sql, types.Column{Name: it.to.name})
			counted = nil
			continue
		}
		p, err := c.pick(r.leaves, it, false)
		if err = cmp.Or(err, c.checkWidth(out, it.at)); err != nil {
			return r, err
		}
		var ids []column
		if p.whole {
			ids, counted = p.leaf.ids(), slices.DeleteFunc(counted, func(l *leaf) bool { return l == p.leaf })
		}
		for i, col := range p.columns {
			if ids == nil || slices.ContainsFunc(ids, col.is) {
				keys = append(keys, col.sql())
				out.addColumn(col.sql(), col, p.names[i])
			} else {
				out.addColumn("first("+col.sql()+")", col, p.names[i])
			}
		}
	}
	for _, l := range counted {
		count := l.count()
		if count == "" {
			return r, c.invalid(n.at, "cannot count the rows of %s, which has no key, no NOT NULL column and none named %s; say what identifies a row with .id(column)",
				l.name, strings.Join(l.keyNames(), " or "))
		}
		out.add(count, types.Column{Name: l.name, Type: types.SQL{Kind: types.BigInt, Text: "BIGINT"}, NotNull: true})
	}
	return out.result(r, " GROUP BY "+cmp.Or(strings.Join(keys, ", "), "()")), c.checkWidth(out, n.at)
}

// count returns the aggregate for the leaf's distinct rows, or "" if nothing tells them from the NULLs
// that an outer join fills in.
func (l *leaf) count() string {
	columns := l.ids()
	if columns == nil {
		columns = slices.DeleteFunc(leaves{l}.columns(), func(c column) bool { return !c.NotNull })
	}
	if len(columns) == 0 {
		if columns = l.find(l.keyNames()...); columns == nil {
			return ""
		}
		columns = columns[:1]
	}
	if len(columns) == 1 {
		return "count(DISTINCT " + columns[0].sql() + ")"
	}
	var list []string
	for _, c := range columns {
		list = append(list, c.sql())
	}
	return "count(DISTINCT (" + strings.Join(list, ", ") + ")) FILTER (WHERE " + strings.Join(list, " IS NOT NULL AND ") + " IS NOT NULL)"
}
