package joins

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
)

// leaf is what has a name in a FROM clause: a table, or the result of a union, selection or grouping.
type leaf struct {
	name string
	// table is the name before any alias, by which other tables' columns refer to it.
	table   string
	columns []types.Column
	keys    []string
	// chosen says that the keys come from .id.
	chosen bool
}

// column is one of a leaf's.
type column struct {
	leaf *leaf
	types.Column
}

func (c column) sql() string    { return quote.Name(c.leaf.name) + "." + quote.Name(c.Name) }
func (c column) String() string { return c.leaf.name + "." + c.Name }

func (c column) is(other column) bool { return c.leaf == other.leaf && c.Name == other.Name }

// find returns those of the named columns that the leaf has.
func (l *leaf) find(names ...string) (found []column) {
	candidates := types.Names(l.columns)
	for _, name := range names {
		if i := quote.Match(name, candidates); i >= 0 {
			found = append(found, column{l, l.columns[i]})
		}
	}
	return found
}

// ids returns the columns that identify a row, or nil unless the leaf has them all.
func (l *leaf) ids() []column {
	if len(l.keys) == 0 {
		return l.find("id")
	}
	if found := l.find(l.keys...); len(found) == len(l.keys) {
		return found
	}
	return nil
}

// leaves are those of one relation, from left to right.
type leaves []*leaf

func (ls leaves) names() []string {
	names := make([]string, len(ls))
	for i, l := range ls {
		names[i] = l.name
	}
	return names
}

func (ls leaves) String() string { return strings.Join(ls.names(), ", ") }

// named returns the leaf of a name, or nil.
func (ls leaves) named(name string) *leaf {
	if i := quote.Match(name, ls.names()); i >= 0 {
		return ls[i]
	}
	return nil
}

// find returns the column of a name from each leaf that has one.
func (ls leaves) find(name string) (found []column) {
	for _, l := range ls {
		found = append(found, l.find(name)...)
	}
	return found
}

func (ls leaves) columns() (all []column) {
	for _, l := range ls {
		for _, c := range l.columns {
			all = append(all, column{l, c})
		}
	}
	return all
}

func (ls leaves) columnNames() (names []string) {
	for _, l := range ls {
		names = append(names, types.Names(l.columns)...)
	}
	return names
}

// relation is the value of an expression.
type relation struct {
	// leaves are those in sight, which the right side of a semi or anti join is not.
	leaves leaves
	from   string
	where  []string
	// query is set if from is only this SELECT, under the name of the one leaf.
	query string
	link  link
}

func tableRelation(name string, t Table) relation {
	table, _, _ := strings.Cut(name, "$") // As in "person$branch_audit".
	return subquery(leaf{name: name, table: table, columns: t.Columns, keys: t.Keys}, "SELECT * FROM "+t.SQL)
}

func subquery(l leaf, query string) relation {
	return relation{leaves: leaves{&l}, from: "(" + query + ") AS " + quote.Name(l.name), query: query}
}

// everything returns the output of a relation that has no selection.
func (r relation) everything() *output {
	out := &output{}
	for _, c := range r.leaves.columns() {
		out.add(c.sql(), c.Column)
	}
	return out
}

func (r relation) sql() string {
	if r.query != "" && r.where == nil {
		return r.query
	}
	return r.selecting(r.everything())
}

func (r relation) selecting(out *output) string {
	sql := "SELECT " + strings.Join(out.list, ", ") + " FROM " + r.from
	if r.where != nil {
		sql += " WHERE " + strings.Join(r.where, " AND ")
	}
	return sql
}

// renamed makes one leaf of a relation, which otherwise takes after its first.
func (r relation) renamed(name string) relation {
	l := *r.leaves[0]
	l.name, l.columns = name, r.everything().columns
	return subquery(l, r.sql())
}

// operand returns a relation as a side of a join. Its filters must act before that join, and see
// only its own columns.
func (r relation) operand() string {
	switch {
	case r.where == nil && r.query != "":
		return r.from
	case r.where == nil:
		return "(" + r.from + ")"
	case len(r.leaves) == 1:
		return r.renamed(r.leaves[0].name).from
	}
	// A subquery would hide the names of the leaves. A join with one row filters as well, and keeps them.
	return "(" + r.from + " JOIN (SELECT 1) ON " + strings.Join(r.where, " AND ") + ")"
}

// output is a select list.
type output struct {
	list    []string
	columns []types.Column
	// repeats counts, for each name in lower case, how often it came again.
	repeats map[string]int
}

func (o *output) has(name string) bool {
	_, found := o.repeats[strings.ToLower(name)]
	return found
}

// add appends a column. A name that is taken gets a number, as it would in any subquery.
func (o *output) add(sql string, c types.Column) {
	if o.repeats == nil {
		o.repeats = map[string]int{}
	}
	for name, key := c.Name, strings.ToLower(c.Name); o.has(c.Name); {
		o.repeats[key]++
		c.Name = fmt.Sprintf("%s_%d", name, o.repeats[key])
	}
	o.repeats[strings.ToLower(c.Name)] = 0
	o.list, o.columns = append(o.list, sql+" AS "+quote.Name(c.Name)), append(o.columns, c)
}

// lookup returns the columns that a name can mean, and an error if there are none.
func (c compiler) lookup(among leaves, r ref) ([]column, error) {
	if r.table != "" {
		l := among.named(r.table)
		if l == nil {
			return nil, c.invalid(r.at, "no table %s among %s%s", r.table, among, fault.Suggest(r.table, among.names()))
		}
		among = leaves{l}
	}
	found := among.find(r.name)
	if found == nil {
		return nil, c.invalid(r.at, "no column %s in %s%s", r.name, among, fault.Suggest(r.name, among.columnNames()))
	}
	return found, nil
}

// lookupOne is lookup for a name that must mean one column.
func (c compiler) lookupOne(among leaves, r ref) (column, error) {
	found, err := c.lookup(among, r)
	if err != nil {
		return column{}, err
	}
	if len(found) > 1 {
		return column{}, c.invalid(r.at, "column %s is ambiguous; write %s or %s", r.name, found[0], found[1])
	}
	return found[0], nil
}

// identify carries out .id.
func (c compiler) identify(r relation, n *node) error {
	if len(r.leaves) > 1 {
		return c.invalid(n.at, ".id is for one table, and here are %s; put it after one of them", r.leaves)
	}
	var keys []string
	for _, it := range n.items {
		key, err := c.lookupOne(r.leaves, it.ref)
		if err != nil {
			return err
		}
		keys = append(keys, key.Name)
	}
	r.leaves[0].keys, r.leaves[0].chosen = keys, true
	return nil
}

// union matches columns by name, and has NULLs for those that a side lacks.
func (c compiler) union(left, right relation, n *node) (relation, error) {
	if right.link.given() {
		return left, c.invalid(right.link.at, "a union has no condition; remove ~ and .on from its right side")
	}
	for _, side := range []leaves{left.leaves, right.leaves} {
		seen := &output{}
		for _, col := range side.columns() {
			if seen.has(col.Name) {
				return left, c.invalid(n.at, "a union matches columns by name, and %s have more than one %s; choose with .select", side, col.Name)
			}
			seen.add("", col.Column)
		}
	}
	l, others := *left.leaves[0], right.everything().columns
	l.columns = left.everything().columns
	for i, col := range l.columns {
		j := quote.Match(col.Name, types.Names(others))
		l.columns[i].NotNull = col.NotNull && j >= 0 && others[j].NotNull
		if j >= 0 {
			others = slices.Delete(others, j, j+1)
		}
	}
	for _, col := range others {
		col.NotNull = false
		l.columns = append(l.columns, col)
	}
	// A side may be a union itself. That needs no parentheses, since unions associate.
	return subquery(l, left.sql()+" UNION ALL BY NAME "+right.sql()), nil
}
