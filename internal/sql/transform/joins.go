package transform

import "github.com/flightlake/flightlake/internal/sql/joins"

func joinsCall(c *call) Result {
	text := c.text("expression")
	if text == "" {
		c.failf("it needs an expression, as in joins($$ person + message $$)")
		return Result{}
	}
	query, err := joins.Compile(text, func(name []string) (joins.Table, error) {
		r, err := c.env.Named(name)
		if err != nil {
			return joins.Table{}, err
		}
		return joins.Table{SQL: r.SQL, Columns: r.Columns, Keys: r.Keys}, nil
	})
	c.fail(err)
	return Result{Query: query}
}
