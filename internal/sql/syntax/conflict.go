package syntax

import "github.com/flightlake/flightlake/internal/base/fault"

// OnConflict says what an INSERT does with a row whose key is taken.
type OnConflict struct {
	// Key is nil if the statement leaves it to the table.
	Key []string
	// Clause is VerbNothing or VerbUpdate. For OR REPLACE it has a Star, which sets all that the statement inserts.
	Clause
	// WholeRow is as in Merge.
	WholeRow bool
	// InTurn applies rows with the same key one after another, where otherwise only the first counts. The parser leaves it false.
	InTurn bool
}

// onConflict takes that clause if it comes next. Or is "", or the words after INSERT that stand for one.
func (p *parser) onConflict(or, table string) *OnConflict {
	if !p.accept("ON CONFLICT") {
		return map[string]*OnConflict{
			"OR IGNORE": {Clause: Clause{Verb: VerbNothing}}, "OR REPLACE": {Clause: Clause{Verb: VerbUpdate, Star: true}},
		}[or]
	}
	if or != "" {
		p.fail(fault.Invalid.Errorf("INSERT %s cannot have ON CONFLICT too; leave one out", or))
	}
	conflict := &OnConflict{WholeRow: p.usesWholeRow(table)}
	if p.at("(") {
		conflict.Key = p.parenthesized().identifiers()
	}
	if p.at("ON CONSTRAINT") {
		p.unsupported("ON CONFLICT ON CONSTRAINT is not supported; name the key's columns, or leave them out")
	} else if p.at("WHERE") {
		p.unsupported("ON CONFLICT … WHERE is not supported; put the condition after DO UPDATE SET")
	}
	if p.expect("DO NOTHING", "DO UPDATE SET") == "DO NOTHING" {
		conflict.Verb = VerbNothing
		return conflict
	}
	conflict.Verb = VerbUpdate
	p.before("WHERE", "RETURNING").assignments(&conflict.Clause)
	if p.accept("WHERE") {
		conflict.Condition = p.before("RETURNING").expression("a condition")
	}
	return conflict
}
