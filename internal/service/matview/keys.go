package matview

import (
	"maps"
	"slices"

	"github.com/flightlake/flightlake/internal/sql/algebra"
)

// shapes works out, for each part of a query, what a change to some of its tables can be followed by.
type shapes struct {
	// isChanged is asked of each table.
	isChanged func(table string) bool
	known     map[*algebra.Relation]*shape
}

// shape is what shapes has found of one relation.
type shape struct {
	changed bool
	// keys says of each column whether its values can be found without evaluating any aggregate or window: all that it
	// has, and those of the rows that the change touches.
	keys []bool
	// exact says that finding all of them yields no more than it has.
	exact bool

	// The rest is for a SELECT. inputs has the shape of each, and usable says whether it can be joined.
	inputs []*shape
	usable []bool
	rel    *algebra.Relation
}

// inputSet has some of a SELECT's inputs.
type inputSet map[int]bool

func (s *shapes) of(rel *algebra.Relation) *shape {
	if known := s.known[rel]; known != nil {
		return known
	}
	own := &shape{rel: rel, keys: slices.Repeat([]bool{true}, len(rel.Names)), exact: true}
	s.known[rel] = own
	switch {
	case rel.Table != "":
		own.changed = s.isChanged(rel.Table)
	case rel.Branches != nil:
		for _, branch := range rel.Branches {
			b := s.of(branch)
			own.changed, own.exact = own.changed || b.changed, own.exact && b.exact
			for i := range own.keys {
				own.keys[i] = own.keys[i] && i < len(b.keys) && b.keys[i]
			}
		}
	default:
		s.fillSelect(own)
	}
	return own
}

func (s *shapes) fillSelect(own *shape) {
	rel := own.rel
	for i, input := range rel.Inputs {
		in := s.of(input.Relation)
		own.inputs, own.usable = append(own.inputs, in), append(own.usable, true)
		// A match too many would hide the row of NULLs that a left join has for no match.
		own.usable[i] = !input.Optional || in.exact && own.allKnown(input.On)
		own.changed, own.exact = own.changed || in.changed, own.exact && (input.Optional || in.exact)
	}
	own.exact = own.exact && !rel.Hides && own.allKnown(rel.Where)

	// A key's inputs must be linked to each changed one. Otherwise any change would touch all of its values.
	var reached []inputSet
	for i, in := range own.inputs {
		if in.changed || i == 0 && !own.changed {
			reached = append(reached, own.reach(own.anchors(i)))
		}
	}
	for i, item := range rel.Items {
		own.keys[i] = own.isKnown(item, -1) && !slices.ContainsFunc(reached, func(inputs inputSet) bool { return !inputs.covers(item) })
	}
}

// isKnown reports whether an expression has only keys of usable inputs. One further input may count as usable.
func (s *shape) isKnown(e *algebra.Expr, also int) bool {
	return e != nil && !slices.ContainsFunc(e.Columns, func(c algebra.Column) bool {
		return !s.usable[c.Input] && c.Input != also || !s.inputs[c.Input].keys[c.Index]
	})
}

func (s *shape) allKnown(exprs []*algebra.Expr) bool {
	return len(s.onlyKnown(exprs, -1)) == len(exprs)
}

func (s *shape) onlyKnown(exprs []*algebra.Expr, also int) []*algebra.Expr {
	return slices.DeleteFunc(slices.Clone(exprs), func(e *algebra.Expr) bool { return !s.isKnown(e, also) })
}

// anchors returns the inputs whose rows a change to one input touches at first hand: itself, or for the right side of a
// left join those that it is joined to.
func (s *shape) anchors(input int) inputSet {
	if !s.rel.Inputs[input].Optional {
		return inputSet{input: true}
	}
	anchors := inputsOf(s.onlyKnown(s.rel.Inputs[input].On, input)...)
	delete(anchors, input)
	return anchors
}

// links returns the sets of inputs that a condition ties together.
func (s *shape) links() (links []inputSet) {
	for _, e := range s.onlyKnown(s.rel.Where, -1) {
		links = append(links, inputsOf(e))
	}
	for i, input := range s.rel.Inputs {
		if input.Optional && s.usable[i] {
			links = append(links, inputsOf(input.On...).with(inputSet{i: true}))
		}
	}
	return links
}

// reach returns some inputs, and all that are linked to them.
func (s *shape) reach(from inputSet) inputSet {
	reached, links := from.with(nil), s.links()
	for size := -1; size < len(reached); {
		size = len(reached)
		for _, link := range links {
			if link.meets(reached) {
				reached = reached.with(link)
			}
		}
	}
	return reached
}

// joined returns the inputs to join, given those that must be there. Leaving out another can only add rows, and it is
// left out unless it links the rest or a left join refers to it.
func (s *shape) joined(required inputSet) inputSet {
	kept, links := s.reach(required), s.links()
	isNeeded := func(i int) bool {
		neighbours := inputSet{}
		for _, link := range links {
			if link[i] && kept.contains(link) {
				neighbours = neighbours.with(link)
			}
		}
		return required[i] || len(neighbours) > 2 || slices.ContainsFunc(kept.sorted(), func(j int) bool { return j != i && inputsOf(s.rel.Inputs[j].On...)[i] })
	}
	for {
		inputs := kept.sorted()
		spare := slices.IndexFunc(inputs, func(i int) bool { return !isNeeded(i) })
		if spare < 0 {
			return kept
		}
		delete(kept, inputs[spare])
	}
}

func inputsOf(exprs ...*algebra.Expr) inputSet {
	inputs := inputSet{}
	for _, e := range exprs {
		for _, c := range e.Columns {
			inputs[c.Input] = true
		}
	}
	return inputs
}

func (s inputSet) with(other inputSet) inputSet {
	both := inputSet{}
	maps.Copy(both, s)
	maps.Copy(both, other)
	return both
}

func (s inputSet) sorted() []int                { return slices.Sorted(maps.Keys(s)) }
func (s inputSet) contains(other inputSet) bool { return len(s.with(other)) == len(s) }
func (s inputSet) meets(other inputSet) bool    { return len(s.with(other)) < len(s)+len(other) }
func (s inputSet) covers(e *algebra.Expr) bool  { return s.contains(inputsOf(e)) }
