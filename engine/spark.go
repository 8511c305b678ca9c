package engine

import (
	"cmp"
	"context"
	"fmt"
	"regexp"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/exec/dml"
	"github.com/flightlake/flightlake/internal/exec/maintain"
	"github.com/flightlake/flightlake/internal/service/spark"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// sparkSession returns the session's own on Spark, if it may have one.
func (c *call) sparkSession() (*spark.Session, error) {
	switch {
	case c.engine.spark == nil:
		return nil, fault.Unsupported.Errorf("no Spark is configured; start flightlake with spark_url")
	case !c.user.Spark:
		return nil, fault.Denied.Errorf("user %s may not use Spark, whose SQL no role limits: that takes spark: true among the users", c.user.Name)
	case c.engine.config.ReadOnly:
		return nil, fault.Denied.Errorf("the server is read_only, and cannot keep Spark from writing")
	case c.HasUncommittedWrites():
		return nil, fault.Invalid.Errorf("Spark would not see this transaction's writes; COMMIT first")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.spark == nil {
		c.spark = c.engine.spark.NewSession(c.user.Name)
	}
	return c.spark, nil
}

// reachSpark is sparkSession once Spark has answered.
func (c *call) reachSpark() (*spark.Session, error) {
	session, err := c.sparkSession()
	if err != nil {
		return nil, err
	}
	return session, session.Enter(c.ctx, c.sparkPlace())
}

// sparkWriter is reachSpark for a statement that commits.
func (c *call) sparkWriter() (*spark.Session, error) {
	if c.txn != nil {
		return nil, fault.Invalid.Errorf("a write on Spark commits at once, and cannot be part of a transaction; end it, or connect with autocommit")
	}
	return c.reachSpark()
}

func (c *call) sparkPlace() spark.Place {
	return spark.Place{Schema: c.settings.schema, TimeZone: c.settings.timeZone}
}

// countsRows matches what comes before a number that Spark takes only as an INT, where clients send a BIGINT.
var countsRows = regexp.MustCompile(`(?i)\b(LIMIT|OFFSET)\s*$`)

// sparkSQL writes the values of the call's parameters into a statement.
func (c *call) sparkSQL(statement *syntax.Spark) (string, error) {
	var edits []syntax.Edit
	for i, offset := range statement.Marks {
		literal, err := spark.Literal(c.ctx, c.conn, fmt.Sprint("$", i+1), c.params)
		if err != nil {
			return "", err
		}
		if countsRows.MatchString(statement.SQL[max(offset-32, 0):offset]) {
			literal = "CAST(" + literal + " AS INT)"
		}
		edits = append(edits, syntax.Edit{Start: offset, End: offset + 1, Text: " " + literal + " "})
	}
	return syntax.Splice(statement.SQL, edits), nil
}

// readOnSpark sends a query by Describe or Query.
func readOnSpark[T any](c *call, statement *syntax.Spark, send func(*spark.Session, context.Context, string) (T, error)) (result T, err error) {
	session, err := c.sparkSession()
	sql, sqlErr := c.sparkSQL(statement)
	if err = cmp.Or(err, sqlErr); err != nil {
		return result, err
	}
	return spark.Read(c.ctx, session, c.sparkPlace(), func() (T, error) { return send(session, c.ctx, sql) })
}

// goesToSpark leaves out a plain ingest, in which Spark could only add a hop.
func goesToSpark(node any) bool {
	switch node := node.(type) {
	case *syntax.Spark, *syntax.Apply:
		return true
	case *dml.Ingest:
		return node.Options.Apply != ""
	}
	return false
}

func (w *write) runOnSpark() (result outcome, err error) {
	passed, ok := w.node.(*syntax.Spark)
	reach := w.sparkWriter
	if ok && passed.OfSession {
		reach = w.reachSpark
	}
	session, err := reach()
	if err != nil {
		return result, err
	}
	if !ok {
		counts, err := spark.Apply(w.ctx, spark.Host{Session: session, Place: w.sparkPlace(), User: w.user, Logger: w.engine.config.Logger, Transact: w.transactAs}, w.node)
		return outcome{Result: Result{counts.Inserted, counts.Updated, counts.Deleted, counts.SnapshotID}}, err
	}
	if len(w.sets) != 1 {
		return result, fault.Unsupported.Errorf("on Spark each set of parameters would be a commit of its own; send one, or ingest the rows")
	}
	w.params = w.sets[0]
	sql, err := w.sparkSQL(passed)
	if err == nil {
		result.passed, err = session.Write(w.ctx, sql)
	}
	return result, err
}

func (w *write) transactAs(ctx context.Context, user User, run func(*dml.Runner) error) error {
	txn, err := w.engine.committer.Begin(ctx, w.catalog)
	if err != nil {
		return err
	}
	defer txn.Rollback()
	if err := run(w.runner(txn, user)); err != nil {
		return err
	}
	if w.ctx.Err() != nil { // Tidying up goes on after a cancellation.
		return txn.Commit(ctx)
	}
	return w.commitTxn(txn)
}

func (w *write) rewriteOnSpark(ctx context.Context, rewrite maintain.Rewrite) ([]any, error) {
	session, err := w.sparkWriter()
	if err != nil {
		return nil, err
	}
	return session.Rewrite(ctx, rewrite)
}
