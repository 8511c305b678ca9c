package scd

// hidden has the quoted names of the columns that a merge's queries carry beside the table's.
type hidden struct {
	// An event has these: whether it deletes, its value of the sequence column, and its instant.
	deletes, order, at string
	// live is true of a state that has a current row, and address is where that row is stored.
	live    string
	address []string
	// kind is what a step does: I, U or D; P for a change in place; or NULL for none.
	kind string
	// number counts a key's events from 1, and last marks the final one.
	number, last string
	// born is true of a version that this merge made, and dirty of one that it made or changed.
	born, dirty string
	// isOld tells apart the two rows of the change set that one step can give. Merge.Changes describes add and count.
	isOld, add, count string
	// An entry of the ledger also has these: when it was made, and under which filter. remember marks one in the change set.
	since, filter, remember string
	// floor is the highest sequence that the ledger has for an event's key.
	floor string
	// given is true of an event that the batch has, known of one that the ledger has, and corrects of one that replaces a stored one.
	given, known, corrects string
	// until is the instant at which a version ends.
	until string
}

func hiddenIn(d Dialect) hidden {
	name := func(name string) string { return d.Name("$$" + name) }
	return hidden{
		deletes: name("deletes"), order: name("order"), at: name("at"),
		live: name("live"), address: []string{name("file"), name("pos"), name("row_id")},
		kind: name("kind"), number: name("number"), last: name("last"), born: name("born"), dirty: name("dirty"),
		isOld: name("old"), add: name("add"), count: name("count"),
		since: name("since"), filter: name("filter"), remember: name("remember"), floor: name("floor"),
		given: name("given"), known: name("known"), corrects: name("corrects"), until: name("until"),
	}
}
