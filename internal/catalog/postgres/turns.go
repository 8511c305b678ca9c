package postgres

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/flightlake/flightlake/internal/catalog"
)

// turnPatience is how long a commit waits for its turn. After that it races, in case the server ahead has frozen.
const turnPatience = 2 * time.Second

func (c *postgres) Abilities() catalog.Abilities {
	return catalog.Abilities{Atomic: true, AwaitTurn: c.awaitTurn}
}

// awaitTurn takes an advisory lock for each table, which PostgreSQL grants in order of arrival.
// A commit is correct without its turn, so any failure here only means that it goes ahead at once.
func (c *postgres) awaitTurn(ctx context.Context, tables []catalog.Ident) (release func()) {
	var keys []int64
	for _, table := range tables {
		if table.Schema != catalog.TempSchema {
			hash := fnv.New64a()
			fmt.Fprintf(hash, "%q %q %q", c.Name, table.Schema, table.Name)
			keys = append(keys, int64(hash.Sum64()>>1))
		}
	}
	if len(keys) == 0 || c.turns.Stats().InUse >= postgresConnections {
		return func() {}
	}
	slices.Sort(keys) // One order for all, so that no two commits wait on each other.
	statements := "BEGIN; " + limitIdling
	for _, key := range keys {
		statements += fmt.Sprintf("; SELECT pg_advisory_xact_lock(%d)", key)
	}
	waiting, cancel := context.WithTimeout(ctx, turnPatience)
	defer cancel()
	conn, err := c.turns.Conn(waiting)
	if err != nil {
		return func() {}
	}
	_, _ = conn.ExecContext(waiting, statements)
	return func() {
		ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), turnPatience)
		defer cancel()
		_, _ = conn.ExecContext(ending, "ROLLBACK") // If it fails, the connection is closed, which also frees the locks.
		_ = conn.Close()
	}
}
