package syntax

import "slices"

// A whole key of ORDER BY, DISTINCT ON or GROUP BY has rules of its own: a number is a column's position, and in the first
// two a name is an alias before it is a column. A call is always a value, and must stay one if its macro yields a number or a name.

// callsAsKeys returns the keys of a SELECT that are calls.
func callsAsKeys(query node) (sorts, groups []node) {
	if query["type"] != "SELECT_NODE" {
		return nil, nil
	}
	add := func(calls []node, keys ...any) []node {
		for _, key := range keys {
			if call := withoutCollation(key); call["class"] == "FUNCTION" {
				calls = append(calls, call)
			}
		}
		return calls
	}
	for _, item := range list(query["modifiers"]) {
		modifier, _ := item.(node)
		sorts = add(sorts, list(modifier["distinct_on_targets"])...)
		for _, item := range list(modifier["orders"]) {
			order, _ := item.(node)
			sorts = add(sorts, order["expression"])
		}
	}
	return sorts, add(nil, list(query["group_expressions"])...)
}

func withoutCollation(value any) node {
	expression, _ := value.(node)
	for expression["class"] == "COLLATE" {
		expression = child(expression, "child")
	}
	return expression
}

// keepAsValues wraps each of those calls that has since become an expression of one of some classes.
func (e *expander) keepAsValues(calls []node, classes ...string) error {
	for _, call := range calls {
		if key := withoutCollation(call); slices.Contains(classes, str(key["class"])) {
			wrapped, err := e.around(key, "coalesce(x)")
			if err != nil {
				return err
			}
			replaceNode(key, wrapped)
		}
	}
	return nil
}
