package syntax

// ExplainWrite shows the plan of a statement that changes rows.
type ExplainWrite struct{ Write Node }

// explain takes what follows EXPLAIN or EXPLAIN ANALYZE, which words are given.
func (p *parser) explain(words string) Node {
	if rest := p.trial(); rest.leadingWith().CTEs == nil && (p.atQuery() || p.done()) {
		return &Query{SQL: p.query(), Explain: words}
	}
	write := p.statement()
	changesRows := false
	switch n := write.(type) { //nolint:gochecksumtype // The others have no plan.
	case *Insert, *Merge, *Apply:
		changesRows = true
	case *CreateTable:
		changesRows = n.Query != ""
	}
	if !changesRows {
		p.unsupported("EXPLAIN takes a query, or a statement that changes rows")
	} else if words != "EXPLAIN" {
		p.unsupported("EXPLAIN ANALYZE of a write is not supported; use EXPLAIN, or run the write and look it up in sys.queries")
	}
	return &ExplainWrite{write}
}
