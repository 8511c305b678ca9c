package syntax

import (
	"context"
	"strings"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/duckdb"
)

// maxShapeBytes is the length beyond which a text is unlikely to be a lookup.
const maxShapeBytes = 4 << 10

// Trees remembers the trees of recent texts. Clients have each query described before they run it,
// and run a prepared one many times.
type Trees struct{ *cache.LRU[*Tree] }

// NewTrees returns an empty cache.
func NewTrees() Trees {
	return Trees{cache.NewLRU[*Tree](cache.Limits{MaxBytes: 4 << 20, MaxEntryBytes: 256 << 10})}
}

// Parse is ParseQuery. Statements share the tree, so none may change it.
func (t Trees) Parse(ctx context.Context, conn *duckdb.Conn, sql string) (*Tree, error) {
	if strings.Contains(sql, "\x00") { // It could pass for a shape.
		return ParseQuery(ctx, conn, sql)
	} else if tree, known := t.Get(sql); known {
		return tree, nil
	}
	return t.parse(ctx, conn, sql)
}

// parse keeps a lookup's tree under the shape of its text. The tree has the places of the literals and not their
// values, so it serves every lookup that differs only in those.
func (t Trees) parse(ctx context.Context, conn *duckdb.Conn, sql string) (*Tree, error) {
	shape, blanked := sql, []Span(nil)
	if len(sql) <= maxShapeBytes {
		tokens, err := conn.Tokenize(sql)
		if err != nil {
			return nil, err
		}
		shape, blanked = shapeOf(sql, tokens)
		if tree, known := t.Get(shape); known {
			return tree, nil
		}
	}
	tree, err := ParseQuery(ctx, conn, sql)
	if err != nil {
		return nil, err
	}
	if !tree.Lookup.hasLiterals(blanked) {
		shape = sql
	}
	t.Add(shape, tree, 1024+4*int64(len(sql)))
	return tree, nil
}
