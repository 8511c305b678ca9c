package pgsync

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/flightlake/flightlake/internal/base/quote"
)

// copy replaces the source's rows in one commit.
func (f *follower) copy() error {
	s, r := f.source, f.run
	t, err := r.pg.describe(f.ctx, s.OID)
	if err != nil {
		return err
	}
	if err := s.checkIdentity(t); err != nil {
		return err
	}
	if err := t.check(r.pg.user()); err != nil {
		return err
	}
	if err := r.pg.publish(f.ctx, t); err != nil {
		return err
	}
	conn, lsn, err := r.pg.openSnapshot(f.ctx)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	if err := lockForCopy(f.ctx, conn, t); err != nil {
		return err
	}
	f.set(func() { f.retry.err = nil })
	var copied record
	err = r.copies.take(f.ctx, func() error {
		return r.Lake.Transact(f.ctx, "copy of "+s.label(), nil, func(ctx context.Context, tx Tx) (err error) {
			copied, err = f.copySnapshot(ctx, tx, conn, lsn)
			return err
		})
	})
	if err != nil {
		return err
	}
	goal, _ := r.pg.logEnd(f.ctx) // Without it, the source shows as streaming a little early.
	if err := r.updateSource(s, func(s *source) { s.Copied = true }); err != nil {
		return err
	}
	r.noteRecord(s, copied, true)
	f.set(func() { f.copied, f.goal = true, goal })
	return nil
}

// openSnapshot returns a connection that sees just the transactions which commit before a position.
func (pg *server) openSnapshot(ctx context.Context) (*pgx.Conn, pglogrepl.LSN, error) {
	exporter, err := pg.dial(ctx, true)
	if err != nil {
		return nil, 0, err
	}
	defer hangUp(exporter)
	lsn, snapshot, err := createSlot(ctx, exporter, "flightlake_copy_"+strings.ToLower(rand.Text()), true)
	if err != nil {
		return nil, 0, err
	}
	conn, err := pg.dial(ctx, false)
	if err != nil {
		return nil, 0, err
	}
	_, err = conn.Exec(ctx, "SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'transaction_timeout'") // Since version 17.
	if err == nil {
		_, err = conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT "+quote.Text(snapshot))
	}
	if err != nil {
		hangUp(conn)
		return nil, 0, err
	}
	return conn, lsn, nil
}

// lockForCopy locks a table, and refuses one that was rewritten after the snapshot, in which it would then look empty.
func lockForCopy(ctx context.Context, conn *pgx.Conn, t *relation) error {
	if _, err := conn.Exec(ctx, "LOCK TABLE "+t.ownRows()+" IN ACCESS SHARE MODE"); err != nil {
		return err
	}
	var same bool
	err := conn.QueryRow(ctx, treeSQL+" SELECT coalesce(bool_and(relfilenode = coalesce(pg_relation_filenode(oid), 0)), false) FROM tree JOIN pg_class USING (oid)", t.oid).Scan(&same)
	if err == nil && !same {
		err = fmt.Errorf("%s was rewritten or truncated as its copy began", t)
	}
	return err
}

// ownRows leaves out children by inheritance, which are not published.
func (t *relation) ownRows() string { return map[bool]string{true: "ONLY "}[t.kind == "rp"] + t.sql() }

func (t *relation) selectSQL(columns []column) string {
	return fmt.Sprintf("SELECT %s FROM %s", quote.Names(namesOf(columns)), t.ownRows())
}

func (f *follower) copySnapshot(ctx context.Context, tx Tx, conn *pgx.Conn, lsn pglogrepl.LSN) (r record, err error) {
	s := f.source
	t, err := describe(ctx, conn, f.run.pg.slot, s.OID)
	if err != nil {
		return r, err
	}
	if err := s.checkIdentity(t); err != nil {
		return r, err
	}
	var now time.Time
	if err := conn.QueryRow(ctx, "SELECT now()").Scan(&now); err != nil {
		return r, err
	}
	target, err := tx.Planner().Txn.Load(ctx, s.target())
	if err = cmp.Or(err, stopIfInvalid(ensureTarget(ctx, tx, s, t.columns))); err != nil {
		return r, err
	}
	old := readRecord(target, s)
	r = record{Copy: s.Copy, LSN: lsn, Instant: max(now.UnixMicro(), old.Instant+1), Membership: t.membership, Columns: t.columns, traits: t.traits, stored: old.stored}

	lines, err := copyOut(ctx, conn, t.selectSQL(t.columns), t.columns, f.run.charset)
	if err != nil {
		return r, err
	}
	if s.SCD2 {
		err = versionCopy{
			source: s, tx: tx, conn: conn, table: t, charset: f.run.charset, instant: r.Instant,
			quota: newQuota(f.run.Lake.MemoryLimit()), storedWidth: old.Widths.All.mean(),
		}.run(ctx, lines)
	} else if err = lines.sendTo(tx, false); err == nil {
		err = tx.Exec(fmt.Sprintf("INSERT INTO %s BY NAME REPLACE WHERE %s SELECT %s FROM input()", s.targetSQL(), s.ownRows(), converted(s, t.columns)))
	}
	if err != nil {
		return r, stopIfInvalid(err)
	}
	r.Rows, r.Widths = lines.widths.All.Rows, lines.widths
	r.write(tx, s)
	return r, nil
}

func effectiveAt(instant int64) string {
	return "effective_at = " + quote.Text(time.UnixMicro(instant).UTC().Format("2006-01-02 15:04:05.999999+00"))
}

// copyOut starts a query, whose rows then arrive as PostgreSQL's text. Without a charset, PostgreSQL converts that to UTF-8.
func copyOut(ctx context.Context, conn *pgx.Conn, query string, columns []column, from *charset) (*copyLines, error) {
	frontend, socket := conn.PgConn().Frontend(), conn.PgConn().Conn()
	context.AfterFunc(ctx, func() { _ = socket.Close() }) // Closing the socket interrupts a blocked read.
	statement := "COPY (" + query + "\n) TO STDOUT"
	if from != nil {
		statement += " (ENCODING " + quote.Text(rawEncoding) + ")"
	}
	frontend.Send(&pgproto3.Query{String: statement})
	if err := frontend.Flush(); err != nil {
		return nil, err
	}
	lines := &copyLines{texts: newTexts(columns), from: frontend, row: make([][]byte, len(columns)), quota: quota{limit: math.MaxInt64}}
	lines.charset = from
	return lines, nil
}

// copyLines reads COPY's text format, which has a row in each message.
type copyLines struct {
	*texts
	from   *pgproto3.Frontend
	row    [][]byte
	widths widths
	// quota decides when a segment is full. Each row counts as at least leastWidth bytes.
	quota      quota
	leastWidth int
	finished   bool
}

// sendTo makes the next segment the transaction's input.
func (c *copyLines) sendTo(tx Tx, stage bool) error {
	rows, err := c.reader(c.next)
	if err != nil {
		return err
	}
	return tx.Receive(rows, stage)
}

func (c *copyLines) next() (bool, error) {
	if c.quota.full() {
		return false, nil
	}
	line, err := nextData(c.from)
	if errors.Is(err, io.EOF) {
		c.finished = true
		return false, nil
	} else if err != nil {
		return false, err
	}
	c.widths.add(len(line))
	c.quota.charge(max(len(line), c.leastWidth))
	line, escaped := line[:len(line)-1], bytes.IndexByte(line, '\\') >= 0
	for i := range c.columns {
		value := line
		if end := bytes.IndexByte(line, '\t'); end >= 0 {
			value, line = line[:end], line[end+1:]
		}
		if escaped {
			value = unescape(value)
		}
		c.row[i] = value
	}
	return true, c.addRow(c.row)
}

// unescape decodes a field of COPY's text format in place. It returns nil for NULL.
func unescape(value []byte) []byte {
	if string(value) == `\N` {
		return nil
	}
	plain := value[:0]
	for {
		i := bytes.IndexByte(value, '\\')
		if i < 0 {
			return append(plain, value...)
		}
		meant := value[i+1]
		if k := strings.IndexByte("bfnrtv", meant); k >= 0 {
			meant = "\b\f\n\r\t\v"[k]
		}
		plain, value = append(append(plain, value[:i]...), meant), value[i+2:]
	}
}
