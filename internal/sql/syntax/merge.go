package syntax

import (
	"cmp"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// target starts a statement that changes stored rows.
func (p *parser) target(with With, verb Verb) *Merge {
	merge := &Merge{Target: Target{Table: p.name(), With: with}, Verb: verb}
	if p.accept("AS") || !p.done() && isWord(p.tokens[0]) && !is(p.tokens[0], "SET", "USING", "WHERE", "RETURNING") {
		merge.Alias = p.identifier()
	}
	merge.WholeRow = p.usesWholeRow(merge.Name())
	return merge
}

// Name returns what the statement's expressions call the table.
func (t Target) Name() string { return cmp.Or(t.Alias, t.Table[len(t.Table)-1]) }

// usesWholeRow reports whether the rest of a statement may use a table's row as a value.
func (p *parser) usesWholeRow(alias string) bool {
	for i, token := range p.tokens {
		namesColumn := i+2 < len(p.tokens) && is(p.tokens[i+1], ".") && isWord(p.tokens[i+2])
		inFrom := i > 0 && is(p.tokens[i-1], "FROM", "JOIN", "USING", ".") && (i < 2 || !is(p.tokens[i-2], "DISTINCT"))
		if isWord(token) && strings.EqualFold(unquote(token), alias) && !namesColumn && !inFrom {
			return true
		}
	}
	return false
}

// expression is text for SQL that will stand beside hidden columns, which COLUMNS would pick up too.
func (p *parser) expression(what string) UserSQL {
	if p.callOf("COLUMNS") != "" {
		p.unsupported("COLUMNS can be used in a write only within a subquery")
	}
	return p.userSQL(what)
}

func (p *parser) update(with With) *Merge {
	merge, clause := p.target(with, VerbUpdate), Clause{Verb: VerbUpdate}
	p.expect("SET")
	p.before("FROM", "WHERE", "RETURNING").assignments(&clause)
	merge.Clauses = []Clause{clause}
	return p.sourceAndFilter(merge, "FROM")
}

func (p *parser) delete(with With) *Merge {
	p.expect("FROM")
	merge := p.target(with, VerbDelete)
	merge.Clauses = []Clause{{Verb: VerbDelete}}
	return p.sourceAndFilter(merge, "USING")
}

func (p *parser) sourceAndFilter(merge *Merge, word string) *Merge {
	if p.accept(word) {
		merge.Source = p.fromClause("WHERE", "RETURNING")
	}
	if p.accept("WHERE") {
		merge.On = p.before("RETURNING").conjuncts()
	}
	merge.Returning = p.returning()
	return merge
}

// fromClause takes the tables before one of the words. A clause of a query after them would change
// the meaning of the query that they are put into.
func (p *parser) fromClause(words ...string) UserSQL {
	return p.before(append(words, "WHERE", "GROUP", "HAVING", "QUALIFY", "WINDOW", "ORDER", "LIMIT", "OFFSET", "UNION", "EXCEPT", "INTERSECT", "SELECT")...).userSQL("a table")
}

func (p *parser) assignments(clause *Clause) {
	p.each(func(item *parser) {
		if !item.at("(") {
			clause.Columns = append(clause.Columns, item.name())
			item.expect("=")
			clause.Values = append(clause.Values, item.value())
			return
		}
		item.parenthesized().each(func(column *parser) { clause.Columns = append(clause.Columns, column.name()) })
		item.expect("=")
		item.accept("ROW")
		item.parenthesized().valueList(clause)
		if len(clause.Values) != len(clause.Columns) {
			p.fail(fault.Invalid.Errorf("SET (a, b) = (x, y) needs as many values as columns"))
		}
	})
}

func (p *parser) valueList(clause *Clause) {
	p.each(func(item *parser) { clause.Values = append(clause.Values, item.value()) })
}

// value returns "" for DEFAULT.
func (p *parser) value() UserSQL {
	if len(p.tokens) == 1 && p.accept("DEFAULT") {
		return ""
	}
	return p.expression("a value")
}

// conjuncts splits a condition at its outermost ANDs, unless an OR stands beside them.
func (p *parser) conjuncts() (conjuncts []Conjunct) {
	for _, term := range p.unwrapped().andTerms() {
		conjuncts = append(conjuncts, term.conjunct())
	}
	return conjuncts
}

func (p *parser) conjunct() Conjunct {
	trial := p.trial()
	conjunct := Conjunct{SQL: p.expression("a condition")}
	parsed := conjunct
	parsed.Left = trial.name()
	if trial.expect("=", "==", "IS NOT DISTINCT FROM", "IN") == "IN" {
		inside := trial.parenthesized()
		if inside.at("(") {
			return conjunct
		}
		parsed.Subquery = inside.query()
	} else {
		parsed.Right = trial.name()
	}
	trial.expectEnd()
	if trial.err != nil {
		return conjunct
	}
	return parsed
}

func (p *parser) merge(with With) *Merge {
	p.expect("INTO")
	merge := p.target(with, VerbMerge)
	p.expect("USING")
	head := p.before("WHEN")
	last := len(head.tokens)
	new(*head).until(func(i int) bool { // Those of joins within the source come first.
		if is(head.tokens[i], "ON", "USING") {
			last = i
		}
		return false
	})
	source := head.take(last)
	merge.Source = source.fromClause()
	source.expectEnd()
	if head.expect("ON", "USING") == "ON" {
		merge.On = head.conjuncts()
	} else {
		merge.Using = head.parenthesized().identifiers()
	}
	head.expectEnd()
	p.expect("WHEN")
	for p.err == nil {
		clause := p.before("WHEN", "RETURNING").clause()
		if slices.ContainsFunc(merge.Clauses, func(c Clause) bool { return c.Match == clause.Match && c.Condition == "" }) {
			p.fail(fault.Invalid.Errorf("a WHEN clause follows one of its kind that has no condition, and so could never apply"))
		}
		merge.Clauses = append(merge.Clauses, clause)
		if !p.accept("WHEN") {
			break
		}
	}
	merge.Returning = p.returning()
	return merge
}

func (p *parser) clause() (clause Clause) {
	verbs := []string{string(VerbUpdate), string(VerbDelete)}
	switch p.expect("MATCHED", "NOT MATCHED BY SOURCE", "NOT MATCHED BY TARGET", "NOT MATCHED") {
	case "MATCHED":
	case "NOT MATCHED BY SOURCE":
		clause.Match = NotMatchedBySource
	default:
		clause.Match, verbs = NotMatched, nil
	}
	if p.accept("AND") {
		clause.Condition = p.before("THEN").expression("a condition")
	}
	p.expect("THEN")
	switch clause.Verb = Verb(p.expect(append(verbs, string(VerbInsert), string(VerbNothing), string(VerbError))...)); {
	case clause.Verb == VerbUpdate && !p.at("SET *") && p.accept("SET"):
		p.assignments(&clause)
	case clause.Verb == VerbInsert && p.accept("DEFAULT VALUES"):
		clause.Columns = []Name{}
	case clause.Verb == VerbInsert && (p.at("(") || p.at("VALUES")):
		if p.at("(") {
			p.parenthesized().each(func(column *parser) { clause.Columns = append(clause.Columns, Name{column.identifier()}) })
		}
		p.expect("VALUES")
		p.parenthesized().valueList(&clause)
	case clause.Verb == VerbUpdate || clause.Verb == VerbInsert:
		clause.Star, clause.ByName = true, p.oneOf("BY NAME", "BY POSITION") == "BY NAME"
		p.accept("SET *", "*")
		if clause.Match == NotMatchedBySource {
			p.fail(fault.Invalid.Errorf("WHEN NOT MATCHED BY SOURCE has no source row to take values from; name the columns"))
		}
	case clause.Verb == VerbError && !p.done():
		clause.Message = p.expression("a message")
	}
	p.expectEnd()
	return clause
}
