package syntax

import (
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/duckdb"
)

func (p *parser) insert(with string) *Insert {
	const remedy = "%s is not supported, since INSERT does not check keys; use APPLY CHANGES AS SCD1"
	if clause := p.oneOf("OR REPLACE", "OR IGNORE"); clause != "" {
		p.unsupported(remedy, "INSERT "+clause)
	}
	p.expect("INTO")
	insert := &Insert{Target: Target{Table: p.name(), With: with}}
	if p.accept("AS") {
		insert.Alias = p.identifier()
	}
	insert.ByName = p.oneOf("BY NAME", "BY POSITION") == "BY NAME"
	if p.at("(") && len(p.tokens) > 2 && isWord(p.tokens[1]) && is(p.tokens[2], ",", ")") {
		insert.Columns = p.parenthesized().identifiers()
	}
	source := p.until(func(i int) bool {
		return is(p.tokens[i], "RETURNING") || (&parser{p.source, p.tokens[i:]}).at("ON CONFLICT")
	})
	if p.at("ON CONFLICT") {
		p.unsupported(remedy, "ON CONFLICT")
	}
	p.refuseReturning()
	if source.accept("DEFAULT VALUES") {
		insert.Values = [][]string{nil}
	} else if insert.Values, insert.Parameters = source.values(); insert.Values == nil {
		insert.Query = source.query()
	}
	source.expectEnd()
	return insert
}

func (p *parser) refuseReturning() {
	if p.at("RETURNING") {
		p.unsupported("RETURNING is not supported; nothing was written")
	}
}

// values takes a bare VALUES list. It takes nothing, and returns nil, if there is more to the query.
func (p *parser) values() (rows [][]string, parameters []string) {
	rest, simple := *p, true
	for more := rest.accept("VALUES"); more && rest.at("("); more = rest.accept(",") {
		var row []string
		rest.parenthesized().each(func(item *parser) {
			name := ""
			if len(item.tokens) == 2 {
				name = paramAt(item.tokens, 0)
			}
			parameters = append(parameters, name)
			simple = simple && (name != "" || !slices.ContainsFunc(item.tokens, func(t duckdb.Token) bool { return is(t, "$") || is(t, queryWords...) }))
			if item.accept("DEFAULT") {
				row = append(row, "")
			} else {
				row = append(row, item.text("a value"))
			}
		})
		rows = append(rows, row)
	}
	if !rest.done() || rows == nil {
		return nil, nil
	}
	if *p = rest; !simple || len(rows) > 1 {
		return rows, nil
	}
	return rows, parameters
}

func (p *parser) apply(with string) *Apply {
	apply := &Apply{Mode: strings.ToLower(p.expect("CHANGES", "SNAPSHOT"))}
	p.expect("AS")
	apply.As = strings.ToLower(p.expect("SCD1", "SCD2", "HISTORY"))
	p.expect("INTO")
	apply.Target = Target{Table: p.name(), With: with}
	if p.accept("WHERE") {
		apply.Where = p.before("USING").text("a filter")
	}
	p.expect("USING")
	if p.at("(") {
		apply.Query = p.parenthesized().query()
	} else {
		apply.Query = "FROM " + p.before("WITH", "RETURNING").text("a table, a query in parentheses, or input()")
	}
	if p.accept("WITH") {
		p.parenthesized().each(func(item *parser) {
			name := strings.ToLower(item.word())
			item.expect("=", "=>", ":=")
			apply.Options = append(apply.Options, Option{name, item.text("a constant")})
		})
	}
	p.refuseReturning()
	return apply
}
