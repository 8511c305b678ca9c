package syntax

import (
	"context"
	"slices"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/duckdb"
)

// Trees remembers the trees of recent texts. Clients have each query described before they run it,
// and run a prepared one many times.
type Trees struct{ *cache.LRU[*Tree] }

// NewTrees returns an empty cache.
func NewTrees() Trees {
	return Trees{cache.NewLRU[*Tree](cache.Limits{MaxBytes: 4 << 20, MaxEntryBytes: 256 << 10})}
}

// Parse is ParseQuery. The caller may set the tree's fields, and append to its Calls.
func (t Trees) Parse(ctx context.Context, conn *duckdb.Conn, sql string) (_ *Tree, err error) {
	tree, known := t.Get(sql)
	if !known {
		if tree, err = ParseQuery(ctx, conn, sql); err != nil {
			return nil, err
		}
		t.Add(sql, tree, 1024+4*int64(len(sql)))
	}
	own := *tree
	own.Calls = slices.Clip(own.Calls)
	return &own, nil
}
