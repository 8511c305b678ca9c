package bind

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
)

var probedColumn = regexp.MustCompile(`probed_(\d+)_(\d+)`)

// operator is a node of DuckDB's plan.
type operator struct {
	Name     string
	Children []operator
	Info     map[string]any `json:"extra_info"`
}

// selectColumns sets the fields that each planned scan must check and fetch for some SQL, and returns DuckDB's plan.
func (q *Query) selectColumns(ctx context.Context, sql string) ([]operator, error) {
	plan, err := q.findColumns(ctx, sql)
	if err != nil {
		return nil, err
	}
	for _, scan := range q.Scans {
		scan.selection.used, scan.selection.planned = scan.selection.fields, true
		if scan.isAtHand() { // Its files have no holes to guard against.
			scan.selection.fields = nil
		}
	}
	return plan, nil
}

// findColumns sets the fields that each scan needs for some SQL, and returns the plan. No callback tells
// them, so each column gets a name that says whose it is, and those that the plan still has are needed.
func (q *Query) findColumns(ctx context.Context, sql string) (plan []operator, err error) {
	for i, scan := range q.Scans {
		// A scan that needs no column is given the first.
		columns, names := []types.Column{{Name: "none", Type: types.SQL{Text: "BOOLEAN"}}}, []string{}
		for j, column := range scan.columns {
			columns = append(columns, types.Column{Name: fmt.Sprintf("probed_%d_%d", i, j), Type: column.Type})
			names = append(names, columns[j+1].Name+" AS "+quote.Name(column.Name))
		}
		inner := q.scope.Conn.NewRelation("probe")
		inner.ProbeColumns(columns)
		scan.relation.Define("SELECT " + strings.Join(names, ", ") + " FROM " + inner.Name())
		scan.selection.fields = map[int]bool{}
	}
	plan, text, err := q.scope.explain(ctx, sql)
	if err != nil {
		return nil, err
	}
	for _, match := range probedColumn.FindAllStringSubmatch(text, -1) {
		i, _ := strconv.Atoi(match[1]) // A user's own text can only add a column.
		j, _ := strconv.Atoi(match[2])
		if i < len(q.Scans) && j < q.Scans[i].Table.Schema.NumFields() {
			q.Scans[i].selection.fields[q.Scans[i].Table.Schema.Field(j).ID] = true
		}
	}
	return plan, nil
}

// explain returns DuckDB's plan for a query, and the JSON that it was read from.
func (s *Scope) explain(ctx context.Context, sql string) (plan []operator, text string, _ error) {
	rows, err := s.Conn.Varchars(ctx, "EXPLAIN (FORMAT json) FROM ("+sql+"\n)", s.Params)
	if err != nil {
		return nil, "", err
	}
	text = rows[len(rows)-1][1].String
	err = json.Unmarshal([]byte(text), &plan)
	return plan, text, err
}

// isRowByRow reports whether an operator's output is that for each row of one scan, put together.
func (o operator) isRowByRow() bool {
	switch name := strings.TrimSpace(o.Name); {
	case len(o.Children) == 0:
		return strings.HasPrefix(name, "$")
	case name == "HASH_JOIN": // A long IN list.
		return o.Info["Join Type"] == "MARK" && strings.TrimSpace(o.Children[1].Name) == "COLUMN_DATA_SCAN" && o.Children[0].isRowByRow()
	default:
		return slices.Contains([]string{"PROJECTION", "FILTER", "UNNEST"}, name) && len(o.Children) == 1 && o.Children[0].isRowByRow()
	}
}

func (o operator) filters() bool {
	return o.Name == "FILTER" || slices.ContainsFunc(o.Children, operator.filters)
}
