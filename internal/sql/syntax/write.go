package syntax

import (
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/duckdb"
)

func (p *parser) insert(with With) *Insert {
	or := p.oneOf("OR REPLACE", "OR IGNORE")
	overwrite := p.expect("INTO", "OVERWRITE TABLE", "OVERWRITE INTO", "OVERWRITE") != "INTO"
	insert := &Insert{Target: Target{Table: p.name(), With: with}, Overwrite: overwrite}
	if p.accept("AS") {
		insert.Alias = p.identifier()
	}
	p.insertColumns(insert)
	if !overwrite && p.accept("REPLACE WHERE") {
		insert.ReplaceWhere = p.until(p.startsQuery).expression("a condition")
	} else if !overwrite && p.accept("REPLACE USING") {
		insert.ReplaceUsing = p.terms()
	}
	if !insert.ByName && insert.Columns == nil {
		p.insertColumns(insert)
	}
	source := p.until(func(i int) bool {
		return is(p.tokens[i], "RETURNING") || p.from(i).at("ON CONFLICT")
	})
	after := *p
	if insert.OnConflict = p.onConflict(or, insert.Name()); insert.OnConflict != nil && insert.Replaces() {
		p.fail(fault.Invalid.Errorf("an INSERT that overwrites rows cannot have ON CONFLICT, OR REPLACE or OR IGNORE"))
	}
	insert.Returning = p.returning()
	runsRowByRow := strings.Contains(string(insert.ReplaceWhere), "$") || after.has("$") || insert.OnConflict != nil && after.has(queryWords...)
	if source.accept("DEFAULT VALUES") {
		insert.Values = [][]UserSQL{nil}
	} else if insert.Values, insert.Parameters = source.values(); insert.Values == nil {
		insert.Query = source.query()
	}
	if runsRowByRow {
		insert.Parameters = nil // Each row of parameters has clauses of its own, or a subquery must see the rows before it.
	}
	source.expectEnd()
	return insert
}

// Replaces reports whether the statement is one of the overwrites.
func (i *Insert) Replaces() bool { return i.Overwrite || i.ReplaceWhere != "" || i.ReplaceUsing != nil }

func (p *parser) insertColumns(insert *Insert) {
	insert.ByName = p.oneOf("BY NAME", "BY POSITION") == "BY NAME"
	if p.at("(") && len(p.tokens) > 2 && isWord(p.tokens[1]) && is(p.tokens[2], ",", ")") {
		insert.Columns = p.parenthesized().identifiers()
	}
}

// startsQuery reports whether the query that follows a condition starts at token i. Nothing marks
// the place, but a subquery within the condition comes after an operator.
func (p *parser) startsQuery(i int) bool {
	rest := p.from(i)
	if i == 0 || rest.at("WITH TIME ZONE") || rest.at("FROM") && is(p.tokens[i-1], "DISTINCT") {
		return false
	}
	previous := p.tokens[i-1]
	if rest.at("(") {
		afterOperator := previous.Kind == duckdb.Operator && nesting(previous) >= 0 ||
			is(previous, "IN", "EXISTS", "AND", "OR", "NOT", "ANY", "ALL", "SOME", "BETWEEN", "LIKE", "ILIKE", "FROM", "ARRAY")
		return !afterOperator && rest.atSubquery()
	}
	return is(rest.tokens[0], queryWords...) || rest.at("BY NAME")
}

// values takes a bare VALUES list. It takes nothing, and returns nil, if there is more to the query.
func (p *parser) values() (rows [][]UserSQL, parameters []string) {
	rest, simple := *p, true
	for more := rest.accept("VALUES"); more && rest.at("("); more = rest.accept(",") {
		var row []UserSQL
		rest.parenthesized().each(func(item *parser) {
			name := ""
			if len(item.tokens) == 2 {
				name = paramAt(item.tokens, 0)
			}
			parameters = append(parameters, name)
			simple = simple && (name != "" || !item.has("$") && !item.has(queryWords...))
			if item.accept("DEFAULT") {
				row = append(row, "")
			} else {
				row = append(row, item.userSQL("a value"))
			}
		})
		rows = append(rows, row)
	}
	if !rest.done() || rows == nil {
		return nil, nil
	}
	*p = rest
	if !simple || len(rows) > 1 {
		return rows, nil
	}
	return rows, parameters
}

func (p *parser) apply(with With) *Apply {
	apply := &Apply{Mode: strings.ToLower(p.expect("CHANGES", "SNAPSHOT"))}
	p.expect("AS")
	apply.As = strings.ToLower(p.expect("SCD1", "SCD2", "HISTORY"))
	p.expect("INTO")
	apply.Target = Target{Table: p.name(), With: with}
	if p.accept("WHERE") {
		apply.Where = p.before("USING").expression("a filter")
	}
	p.expect("USING")
	if p.at("(") {
		apply.Query = p.parenthesized().query()
	} else {
		apply.Query = "FROM " + p.before("WITH", "RETURNING").userSQL("a table, a query in parentheses, or input()")
	}
	if p.accept("WITH") {
		p.parenthesized().each(func(item *parser) {
			name := strings.ToLower(item.word())
			item.expect("=", "=>", ":=")
			apply.Options = append(apply.Options, Argument{name, item.userSQL("a constant")})
		})
	}
	if p.at("RETURNING") {
		p.unsupported("APPLY does not take RETURNING; to see what it changed, query table_changes afterwards")
	}
	return apply
}

// ReadsInput reports whether the source is the statement's stream, just as it is.
func (a *Apply) ReadsInput() bool { return strings.EqualFold(string(a.Query), "FROM input()") }
