package syntax

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/duckdb"
)

// node is an object in the JSON of DuckDB's syntax tree.
type node = map[string]any

// Serialize returns DuckDB's syntax tree for one query.
func Serialize(ctx context.Context, conn *duckdb.Conn, sql string) (any, error) {
	text, err := conn.Text(sql)
	if err != nil {
		return nil, err
	}
	rows, err := conn.Varchars(ctx, "SELECT json_serialize_sql($1, skip_null := true, skip_empty := true)::VARCHAR", duckdb.Params{"1": text})
	if err != nil {
		return nil, err
	}
	var result struct {
		Statements []any
		Type       string `json:"error_type"`
		Message    string `json:"error_message"`
	}
	switch err := json.Unmarshal([]byte(rows[0][0].String), &result); {
	case err != nil:
		return nil, fault.Exhausted.Errorf("the statement nests too deeply: %w", err)
	case strings.HasPrefix(result.Message, "Only SELECT statements"):
		return nil, ErrOpenPivot
	case strings.HasPrefix(result.Message, "Max expression depth"):
		return nil, errTooDeep
	case result.Message != "":
		return nil, fault.Invalid.Errorf("%s", result.Message)
	case len(result.Statements) != 1:
		return nil, fault.Invalid.Errorf("expected exactly one query")
	}
	return result.Statements[0], nil
}

func child(n node, key string) node {
	part, _ := n[key].(node)
	return part
}

func list(value any) []any {
	items, _ := value.([]any)
	return items
}

func str(value any) string {
	text, _ := value.(string)
	return text
}

func strs(value any) (texts []string) {
	for _, item := range list(value) {
		texts = append(texts, str(item))
	}
	return texts
}
