package analyze

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/env"
)

var probedColumn = regexp.MustCompile(`probed_(\d+)_(\d+)`)

// Usage is what DuckDB's plan does with a query's scans.
type Usage struct {
	// Fields has, for each scan, the ids of those that the plan reads.
	Fields []map[int]bool
	// RowByRow says that the result is that for each row of one scan, put together, and Filters that a row may be left out.
	RowByRow, Filters bool
}

// Columns asks DuckDB what some SQL over a query's relations needs of them. No callback tells that, so each
// column gets a name that says whose it is, and those that the plan still has are needed.
func Columns(ctx context.Context, e *env.Statement, q *bind.Query, sql string) (usage Usage, _ error) {
	for i, scan := range q.Scans {
		// A scan that needs no column is given the first.
		columns, names := []types.Column{{Name: "none", Type: types.SQL{Text: "BOOLEAN"}}}, []string{}
		for j, column := range scan.Columns {
			columns = append(columns, types.Column{Name: fmt.Sprintf("probed_%d_%d", i, j), Type: column.Type})
			names = append(names, columns[j+1].Name+" AS "+quote.Name(column.Name))
		}
		inner := e.Conn.NewRelation("probe")
		inner.ProbeColumns(columns)
		scan.Relation.Define("SELECT " + strings.Join(names, ", ") + " FROM " + inner.Name())
		usage.Fields = append(usage.Fields, map[int]bool{})
	}
	plan, err := e.Conn.Explain(ctx, sql, e.Params)
	if err != nil {
		return usage, err
	}
	for _, operator := range plan.All() {
		usage.Filters = usage.Filters || operator.Name == "FILTER"
		for _, match := range probedColumn.FindAllStringSubmatch(fmt.Sprint(operator.Info), -1) {
			i, _ := strconv.Atoi(match[1]) // A user's own text can only add a column.
			j, _ := strconv.Atoi(match[2])
			if i < len(q.Scans) && j < q.Scans[i].Source.Schema().NumFields() {
				usage.Fields[i][q.Scans[i].Source.Schema().Field(j).ID] = true
			}
		}
	}
	usage.RowByRow = len(plan.Children) == 1 && isRowByRow(plan.Children[0])
	return usage, nil
}

func isRowByRow(o duckdb.PlanNode) bool {
	switch name := strings.TrimSpace(o.Name); {
	case len(o.Children) == 0:
		return strings.HasPrefix(name, "$")
	case name == "HASH_JOIN": // A long IN list.
		return o.Info["Join Type"] == "MARK" && strings.TrimSpace(o.Children[1].Name) == "COLUMN_DATA_SCAN" && isRowByRow(o.Children[0])
	default:
		return slices.Contains([]string{"PROJECTION", "FILTER", "UNNEST"}, name) && len(o.Children) == 1 && isRowByRow(o.Children[0])
	}
}
