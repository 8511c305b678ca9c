package syntax

import (
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/duckdb"
)

// With is a write's leading WITH clause. The zero value is none.
type With struct {
	// Head is WITH or WITH RECURSIVE.
	Head string
	CTEs []CTE
}

// CTE is one query of a WITH clause. Its SQL starts with its name.
type CTE struct {
	Name string
	SQL  UserSQL
	// Shared says that the statement may read it, and that it is not marked NOT MATERIALIZED.
	Shared bool
}

// SQL returns the clause, or "".
func (w With) SQL() UserSQL {
	texts := make([]UserSQL, len(w.CTEs))
	for i, cte := range w.CTEs {
		texts[i] = cte.SQL
	}
	return UserSQL(strings.TrimSpace(w.Head + " " + string(Join(texts, ", "))))
}

// leadingWith takes a WITH clause if a write follows it. A query keeps its own.
func (p *parser) leadingWith() (with With) {
	if !p.at("WITH") {
		return with
	}
	rest := *p
	clause := rest.until(func(i int) bool {
		return i > 0 && is(p.tokens[i-1], ")") && !is(p.tokens[i], ",", "AS", "USING")
	})
	if rest.done() || !is(rest.tokens[0], "INSERT", "APPLY", "UPDATE", "DELETE", "MERGE") {
		return with
	}
	all := p.tokens
	*p = rest
	with.Head = clause.expect("WITH RECURSIVE", "WITH")
	clause.each(func(item *parser) {
		definition := *item
		cte := CTE{Name: definition.identifier(), SQL: item.userSQL("a query")}
		end := definition.tokens
		definition.before("AS")
		cte.Shared = !definition.at("AS NOT MATERIALIZED") && len(end) > 0 && slices.ContainsFunc(all, func(t duckdb.Token) bool {
			return t.Start > end[len(end)-1].Start && (isWord(t) || t.Kind == duckdb.String) && strings.EqualFold(unquote(t), cte.Name)
		})
		with.CTEs = append(with.CTEs, cte)
	})
	return with
}
