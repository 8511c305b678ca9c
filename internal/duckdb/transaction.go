package duckdb

import "context"

// deferral is the state of a BEGIN that has not been run.
type deferral int

const (
	notDeferred deferral = iota
	deferred
	skipped
)

// DeferBegin has BEGIN run before the next statement does, unless SkipBegin comes first. Describe runs none.
func (conn *Conn) DeferBegin() { conn.deferral = deferred }

// SkipBegin says that the next statement is the last. If it is also the first, it needs no transaction but its own.
func (conn *Conn) SkipBegin() {
	if conn.deferral == deferred {
		conn.deferral = skipped
	}
}

func (conn *Conn) beginIfDeferred(ctx context.Context) error {
	if conn.deferral != deferred {
		return nil
	}
	conn.deferral = notDeferred
	return conn.execAll(ctx, "BEGIN")
}

// Restart replaces the open transaction, which an error may have spoiled, by a new one.
func (conn *Conn) Restart(ctx context.Context) error {
	if conn.deferral != notDeferred {
		conn.DeferBegin()
		return nil
	}
	return conn.execAll(ctx, "ROLLBACK", "BEGIN")
}
