package dataflow

import (
	"slices"

	"github.com/flightlake/flightlake/internal/catalog"
)

// schedule says which steps are fused into their one reader. The others are computed on their own.
type schedule struct {
	// Both are empty if the check could not see every step, since such a step may read any other.
	fused, unread map[*Step]bool
}

// newSchedule goes by the steps of a check, in the order in which they were done.
func newSchedule(order []*node) schedule {
	p := schedule{fused: map[*Step]bool{}, unread: map[*Step]bool{}}
	if slices.ContainsFunc(order, func(n *node) bool { return n.unchecked }) {
		return p
	}
	readersOf := map[*Step][]*node{} // It has a step each time that it reads another.
	for _, n := range order {
		for _, input := range n.uses {
			readersOf[input.Step] = append(readersOf[input.Step], n)
		}
	}
	// runsAt is the place of the statement that computes a step. Readers come later, and so are settled first.
	runsAt, exact := map[*node]int{}, map[*node]bool{}
	for i, n := range slices.Backward(order) {
		readers := readersOf[n.Step]
		alone := n.load != nil || n.Kind == kindPostgres || n.Kind == kindAddress || len(readers) != 1 || n.rejects != "" || readers[0].rereads
		if !alone {
			reader := readers[0]
			// A join or a LIMIT may stop reading early, which leaves a count short.
			exact[n] = exact[reader] && (reader.load != nil || reader.judges())
			needed := len(n.safeguards) > 0 || !reader.takesWhatItGives() && reader.load == nil && slices.ContainsFunc(reader.safeguards, func(g safeguard) bool { return g.figure() == "rows_in" })
			alone = needed && !exact[n] || slices.ContainsFunc(order[i+1:runsAt[reader]], n.readsTableOf)
		}
		p.fused[n.Step], p.unread[n.Step] = !alone, len(readers) == 0
		if alone {
			runsAt[n], exact[n] = i, true
		} else {
			runsAt[n] = runsAt[readers[0]]
		}
	}
	return p
}

// readsTableOf reports whether n would see other rows after a step than before it.
func (n *node) readsTableOf(other *node) bool {
	return slices.ContainsFunc(other.writes, func(table catalog.Ident) bool { return slices.Contains(n.reads, table) })
}
