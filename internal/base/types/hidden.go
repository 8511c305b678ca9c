package types

// Hidden starts the names of the columns that generated SQL keeps beside a table's own.
const Hidden = "$$"

// The hidden columns of a write's target and of a change set, quoted.
const (
	// FileColumn and PositionColumn name a stored row. In a change set they remove it, unless NULL.
	FileColumn     = `"$$file"`
	PositionColumn = `"$$pos"`
	// RowIDColumn and SequenceColumn are a row's lineage, which is NULL before format version 3.
	RowIDColumn    = `"$$row_id"`
	SequenceColumn = `"$$sequence"`
	// AddColumn is true if the values in a row of a change set are to be added to the table.
	AddColumn = `"$$add"`
	// CountColumn is 'I', 'U' or 'D' if the user would count that row as inserted, updated or deleted.
	CountColumn = `"$$count"`
)
