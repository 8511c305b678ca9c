package transform

import (
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
)

// ValidationColumn has a row's worst outcome: PASS, WARN or FAIL.
const ValidationColumn = "__validation"

const rulePrefix = "__rule_"

// IsMark reports whether a column is one that validate adds.
func IsMark(column string) bool {
	return column == ValidationColumn || strings.HasPrefix(column, rulePrefix)
}

func validate(c *call) Result {
	source := c.relations[0]
	var checks, outcomes, taken []string
	worst := "CASE"
	for _, severity := range []string{"fail", "warn"} {
		word := quote.Text(strings.ToUpper(severity))
		var broken []string
		if source.has(ValidationColumn) { // That of rules upstream.
			broken = append(broken, ValidationColumn+" = "+word)
		}
		for _, rule := range c.pairs(severity) {
			name, breaks := rulePrefix+rule.name, hidden("breaks", len(checks))
			if rule.null {
				c.failf("the rule %s is NULL", rule.name)
			}
			if source.has(name) || lists(taken, name) {
				c.failf("there are two rules named %s", rule.name)
			}
			checks = append(checks, "("+c.expression(severity+" "+rule.name, rule.value).SQL+") IS NOT TRUE AS "+breaks)
			outcomes = append(outcomes, "CASE WHEN "+breaks+" THEN "+word+" ELSE 'PASS' END AS "+quote.Name(name))
			taken, broken = append(taken, name), append(broken, breaks)
		}
		if broken != nil {
			worst += " WHEN " + strings.Join(broken, " OR ") + " THEN " + word
		}
	}
	if checks == nil {
		c.failf("it needs a rule, as in fail => {has_id: 'id IS NOT NULL'}")
	}
	dropped := each(checks, func(i int, _ string) string { return hidden("breaks", i) })
	if source.has(ValidationColumn) {
		dropped = append(dropped, ValidationColumn)
	}
	query := parts{"source": source.SQL, "checks": commas(checks), "dropped": commas(dropped), "outcomes": commas(outcomes), "worst": worst}.fill(`
SELECT * EXCLUDE ({dropped}), {outcomes}, {worst} ELSE 'PASS' END AS ` + ValidationColumn + `
FROM (SELECT *, {checks} FROM {source})`)
	return Result{query, c.passedKeys(source)}
}
