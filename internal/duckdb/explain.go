package duckdb

import (
	"context"
	"encoding/json"
)

// PlanNode is an operator in a query's plan.
type PlanNode struct {
	Name     string
	Children []PlanNode
	Info     map[string]any `json:"extra_info"`
}

// Explain returns the root of a query's plan, whose children are DuckDB's topmost operators.
func (conn *Conn) Explain(ctx context.Context, sql string, params Params) (root PlanNode, _ error) {
	rows, err := conn.Varchars(ctx, "EXPLAIN (FORMAT json) FROM ("+sql+"\n)", params)
	if err == nil {
		err = json.Unmarshal([]byte(rows[len(rows)-1][1].String), &root.Children)
	}
	return root, err
}

// All returns an operator and all those below it.
func (o PlanNode) All() []PlanNode {
	all := []PlanNode{o}
	for _, child := range o.Children {
		all = append(all, child.All()...)
	}
	return all
}
