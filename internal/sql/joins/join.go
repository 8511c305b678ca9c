package joins

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/types"
)

var keywords = map[string]string{
	"+": "JOIN", "-": "ANTI JOIN", "^": "SEMI JOIN", "%": "LEFT JOIN", "%>": "RIGHT JOIN", "%%": "FULL JOIN", "*": "CROSS JOIN",
}

// suffixes make the names of the columns that refer to a table, the best one first.
var suffixes = []string{"_id", "_fk", ""}

// link is what ~ and .on say of the join whose right side a relation will be.
type link struct {
	at     int
	common bool
	items  []item
}

func (l link) given() bool { return l.common || l.items != nil }

// condition is the terms of an ON, all of which must hold.
type condition []string

func (c *condition) equate(left, right column) {
	*c = append(*c, left.sql()+" = "+right.sql())
}

func (c compiler) join(left, right relation, n *node) (relation, error) {
	for _, l := range right.leaves {
		if left.leaves.named(l.name) != nil {
			return left, c.invalid(n.at, "%s is on both sides of %s; give one another name with .alias(name)", l.name, n.op)
		}
	}
	joined := relation{leaves: left.leaves, from: left.from}
	if left.where != nil {
		joined.from = left.operand()
	}
	joined.from += " " + keywords[n.op] + " " + right.operand()
	if n.op != "-" && n.op != "^" {
		joined.leaves = slices.Concat(left.leaves, right.leaves)
	}
	var on condition
	var err error
	switch {
	case n.op == "*" && right.link.given():
		err = c.invalid(right.link.at, "a cross join has no condition; use + in place of *")
	case n.op == "*":
		return joined, nil
	case right.link.given():
		on, err = c.explicit(left.leaves, right.leaves, right.link)
	default:
		on, err = c.automatic(left.leaves, right.leaves, n.at)
	}
	slices.Sort(on) // Both directions can find the same equality.
	joined.from += " ON " + strings.Join(slices.Compact(on), " AND ")
	return joined, err
}

// automatic equates each leaf's key with the column of the other side that is named after the leaf.
func (c compiler) automatic(left, right leaves, at int) (on condition, _ error) {
	var tried []string
	for i, l := range slices.Concat(left, right) {
		onLeft, other := i < len(left), left
		if onLeft {
			other = right
		}
		keys, references := l.find(l.keyNames()...), l.referencesIn(other)
		switch {
		case references == nil:
			tried = append(tried, fmt.Sprintf("%s in %s", strings.Join(l.referenceNames(), ", "), other))
		case keys == nil:
			tried = append(tried, fmt.Sprintf("%s in %s, as the key for %s", strings.Join(l.keyNames(), ", "), l.name, references[0]))
		case !onLeft:
			on.equate(references[0], keys[0])
		case len(references) > 1:
			return nil, c.invalid(at, "both %s and %s could refer to %s; choose with .on(%s -> %[1]s)", references[0], references[1], l.name, keys[0])
		default:
			on.equate(keys[0], references[0])
		}
	}
	if on == nil {
		return nil, c.invalid(at, "no column joins %s to %s: tried %s. Name the columns with .on(left -> right)", left, right, strings.Join(tried, "; "))
	}
	return on, nil
}

// stems are the names by which columns can refer to a leaf, the better one first.
func (l *leaf) stems() []string {
	if strings.EqualFold(l.name, l.table) || l.table == "" {
		return []string{l.name}
	}
	return []string{l.table, l.name}
}

func (l *leaf) referenceNames() (names []string) {
	for _, stem := range l.stems() {
		for _, suffix := range suffixes {
			names = append(names, stem+suffix)
		}
	}
	return names
}

// keyNames are the candidates for the column that a reference points at, the best one first.
func (l *leaf) keyNames() []string {
	names := []string{"id"}
	// Of a table's composite key, the first column is as likely a tenant or a date as the row's own id.
	if l.chosen || len(l.keys) == 1 {
		names = []string{l.keys[0]}
	}
	for _, stem := range l.stems() {
		if !slices.Contains(names, stem+"_id") {
			names = append(names, stem+"_id")
		}
	}
	return names
}

// referencesIn returns the columns that have the first of the leaf's reference names to be found.
func (l *leaf) referencesIn(other leaves) []column {
	for i, name := range l.referenceNames() {
		found := slices.DeleteFunc(other.find(name), func(c column) bool {
			if !strings.EqualFold(c.leaf.table, l.table) {
				return false
			}
			// In a self-join, the table's name means the side that has no alias, and a key refers to no other row.
			keys, byTable := c.leaf.find(c.leaf.keyNames()...), i < len(suffixes) && len(l.stems()) > 1
			return byTable && len(c.leaf.stems()) == 1 || keys != nil && keys[0].is(c)
		})
		if len(found) > 0 {
			return found
		}
	}
	return nil
}

func (c compiler) explicit(left, right leaves, how link) (on condition, err error) {
	if how.common {
		if on, err = c.common(left, right, how.at); err != nil {
			return nil, err
		}
	}
	var skipped error
	for _, it := range how.items {
		if it.sql != "" {
			on = append(on, it.sql)
			continue
		}
		from, to := it.sides(left, right)
		target, err := c.lookupOne(right, to)
		if err != nil {
			return nil, err
		}
		sources, err := c.lookup(left, from)
		if err != nil && from.table != "" {
			return nil, err
		} else if skipped == nil {
			skipped = err
		}
		for _, source := range sources {
			on.equate(source, target)
		}
	}
	if on == nil {
		return nil, skipped
	}
	return on, nil
}

// sides returns the left and the right column of an argument of .on.
func (it item) sides(left, right leaves) (from, to ref) {
	bare := ref{at: it.at, name: it.name}
	switch {
	case !it.arrow && right.named(it.table) != nil:
		return bare, it.ref
	case !it.arrow:
		return it.ref, bare
	case it.table == "" && left.find(it.name) == nil && left.named(it.name) != nil: // table -> column
		return ref{at: it.at, table: it.name, name: it.to.name}, it.to
	}
	return it.ref, it.to
}

// common equates the columns that are the same in name, type and nullability.
func (c compiler) common(left, right leaves, at int) (on condition, _ error) {
	var unlike []string
	matched := map[string]column{}
	for _, target := range right.columns() {
		sources := left.find(target.Name)
		i := slices.IndexFunc(sources, func(s column) bool { return s.NotNull == target.NotNull && types.Same(s.Type, target.Type) })
		if i < 0 {
			if sources != nil {
				unlike = append(unlike, fmt.Sprintf("; %s but %s", sources[0].declared(), target.declared()))
			}
			continue
		}
		if earlier, found := matched[strings.ToLower(target.Name)]; found {
			return nil, c.invalid(at, "both %s and %s are in common with %s; choose with .on in place of ~", earlier, target, sources[i])
		}
		matched[strings.ToLower(target.Name)] = target
		on.equate(sources[i], target)
	}
	if on == nil {
		return nil, c.invalid(at, "no column of %s has the same name, type and nullability in %s: tried %s%s. Name the columns with .on(column)",
			right, left, strings.Join(right.columnNames(), ", "), strings.Join(unlike, ""))
	}
	return on, nil
}

func (c column) declared() string {
	if c.NotNull {
		return fmt.Sprintf("%s is %s NOT NULL", c, c.Type.Text)
	}
	return fmt.Sprintf("%s is %s", c, c.Type.Text)
}
