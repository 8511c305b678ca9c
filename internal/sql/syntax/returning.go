package syntax

import "github.com/flightlake/flightlake/internal/base/quote"

// mergeAction is the name under which RETURNING has what was done to a row.
const mergeAction = "merge_action"

// Returning is the select list of a RETURNING clause, cut at each use of merge_action. That is no column, so * lacks it.
type Returning []UserSQL

// For returns the list for the rows to which a verb has been applied.
func (r Returning) For(verb Verb) UserSQL { return Join(r, quote.Text(string(verb))) }

// returning takes that clause if it comes next.
func (p *parser) returning() Returning {
	if !p.accept("RETURNING") {
		return nil
	}
	pieces := Returning{""}
	write := func(text UserSQL) { pieces[len(pieces)-1] += " " + text + " " }
	separator := UserSQL("")
	p.each(func(item *parser) {
		write(separator)
		separator = ","
		isBare, from := len(item.tokens) == 1, 0
		for i, token := range item.tokens {
			if !is(token, mergeAction) || i > 0 && is(item.tokens[i-1], ".", "AS") {
				continue
			}
			if i > from {
				write(UserSQL(item.sql[item.tokens[from].Start:token.Start]))
			}
			pieces, from = append(pieces, ""), i+1
			if isBare {
				write("AS " + mergeAction)
			}
		}
		if item.take(from); from == 0 || !item.done() {
			write(item.userSQL("an expression"))
		}
	})
	return pieces
}
