package bind

import (
	"context"
	"fmt"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
)

// Stage runs a planned query once, into a table that spills to disk, and returns that table's name
// and row count. The statement's later queries may use the name.
func (b *Binder) Stage(ctx context.Context, query string) (name string, rows int64, err error) {
	name = b.newName()
	rows, err = b.resolver.Conn.Stage(ctx, name, query, b.resolver.Params)
	b.temporary[name], b.staged = name, append(b.staged, name)
	return name, rows, err
}

// Define gives a name to a planned query, for use in queries that are yet to pass the gate.
func (b *Binder) Define(query string) string {
	name := b.newName()
	b.temporary[name] = "(" + query + ")"
	return name
}

func (b *Binder) newName() string {
	return quote.Name(fmt.Sprint(types.Hidden, "rows", len(b.temporary)))
}

// Unstage frees the staged tables.
func (b *Binder) Unstage(ctx context.Context) error {
	for _, name := range b.staged {
		if err := b.resolver.Conn.Unstage(ctx, name); err != nil {
			return err
		}
	}
	clear(b.temporary)
	b.staged = nil
	return nil
}
