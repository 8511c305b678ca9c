package pgsync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/parallel"
	"github.com/flightlake/flightlake/internal/quote"
)

// sessionSettings fix how values are spelled, and keep a server's defaults from cutting a copy short or hiding rows.
var sessionSettings = map[string]string{
	"client_encoding": "UTF8", "DateStyle": "ISO", "TimeZone": "UTC", "IntervalStyle": "iso_8601", "bytea_output": "hex", "extra_float_digits": "3",
	"statement_timeout": "0", "lock_timeout": "0", "idle_in_transaction_session_timeout": "0", "row_security": "off",
}

// The SQLSTATEs that get an answer of their own.
const (
	insufficientPrivilege = "42501"
	objectInUse           = "55006"
	limitExceeded         = "53400"
)

// server is a group's database.
type server struct {
	*pgxpool.Pool
	slot string
}

func (s *Service) parseConninfo(g groupState) (*pgxpool.Config, error) {
	conninfo, err := s.Key.Unseal(g.Conninfo)
	if err != nil {
		return nil, fault.Invalid.Errorf("the group's conninfo cannot be read: %w; give this server that key, or call sync.enable_group with conninfo", err)
	}
	if conninfo = cmp.Or(conninfo, s.Conninfo); conninfo == "" {
		return nil, fault.Invalid.Errorf("there is no server to sync from; call sync.create_group with conninfo, or start flightlake with sync_conninfo")
	}
	return parseConninfo(conninfo)
}

func parseConninfo(conninfo string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(conninfo)
	if err != nil { // Its text may quote the password.
		return nil, fault.Invalid.Errorf("conninfo does not parse, or names a file that cannot be read; write 'postgres://USER@HOST/DATABASE' or 'host=… dbname=… user=…'")
	}
	conn := config.ConnConfig
	maps.Copy(conn.RuntimeParams, sessionSettings)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "flightlake")
	conn.ConnectTimeout, config.MaxConns = cmp.Or(conn.ConnectTimeout, 10*time.Second), maxCopies+1 // Each copy may wait to publish its table.
	return config, nil
}

func hostOf(c *pgx.ConnConfig) string { return net.JoinHostPort(c.Host, fmt.Sprint(c.Port)) }

// connect waits for the first use. The caller closes the server.
func (s *Service) connect(g groupState) (*server, error) {
	config, err := s.parseConninfo(g)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(s.alive, config)
	return &server{pool, g.Slot}, err
}

// dial opens a connection for much data, or for replication's commands.
func (pg *server) dial(ctx context.Context, replication bool) (*pgx.Conn, error) {
	config := pg.Config().ConnConfig
	if config.BuildFrontend = bulkFrontend; replication {
		config.RuntimeParams["replication"] = "database"
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if hasCode(err, insufficientPrivilege) && replication {
		err = fault.Denied.Errorf("%w; in PostgreSQL, run ALTER ROLE %s REPLICATION", err, quote.Name(config.User))
	}
	return conn, err
}

func hangUp(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // The socket is closed either way.
}

func hasCode(err error, code string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == code
}

func (pg *server) user() string { return quote.Name(pg.Config().ConnConfig.User) }

// checkSetup refuses a server that cannot replicate to this user.
func (pg *server) checkSetup(ctx context.Context) error {
	var level string
	var version int
	var standby bool
	err := pg.QueryRow(ctx, "SELECT current_setting('wal_level'), current_setting('server_version_num')::int, pg_is_in_recovery()").Scan(&level, &version, &standby)
	switch {
	case err != nil:
		return fault.Unavailable.Errorf("%w", err)
	case version < 140000:
		return fault.Unsupported.Errorf("sync needs PostgreSQL 14 or later")
	case standby:
		return fault.Unsupported.Errorf("the server is a standby; connect to the primary")
	case level != "logical":
		return fault.Invalid.Errorf("wal_level is %s; in PostgreSQL, run ALTER SYSTEM SET wal_level = logical, and restart it", level)
	}
	return nil
}

func (pg *server) createSlot(ctx context.Context, conn *pgx.Conn, name string, temporary bool) (lsn pglogrepl.LSN, snapshot string, err error) {
	options := pglogrepl.CreateReplicationSlotOptions{Temporary: temporary, Mode: pglogrepl.LogicalReplication, SnapshotAction: "NOEXPORT_SNAPSHOT"}
	if temporary {
		options.SnapshotAction = "EXPORT_SNAPSHOT"
	}
	slot, err := pglogrepl.CreateReplicationSlot(ctx, conn.PgConn(), name, "pgoutput", options)
	if hasCode(err, limitExceeded) {
		err = fault.Exhausted.Errorf("%w; raise max_replication_slots, which needs one for each group and one for each copy that is starting", err)
	}
	if err != nil {
		return 0, "", err
	}
	lsn, err = pglogrepl.ParseLSN(slot.ConsistentPoint)
	return lsn, slot.SnapshotName, err
}

// establish makes the slot anew. The publication must be older than it, or the slot cannot be read.
func (pg *server) establish(ctx context.Context) (publication uint32, start pglogrepl.LSN, err error) {
	if err := pg.checkSetup(ctx); err != nil {
		return 0, 0, err
	}
	conn, err := pg.dial(ctx, true)
	if err != nil {
		return 0, 0, err
	}
	defer hangUp(conn)
	const options = "(publish = 'insert, update, delete, truncate', publish_via_partition_root = true)"
	if publication, err = pg.publication(ctx); publication != 0 {
		_, err = pg.Exec(ctx, "ALTER PUBLICATION "+pg.slot+" SET "+options)
	} else if err == nil {
		if _, err = pg.Exec(ctx, "CREATE PUBLICATION "+pg.slot+" WITH "+options); err == nil {
			publication, err = pg.publication(ctx)
		} else if hasCode(err, insufficientPrivilege) {
			database := cmp.Or(pg.Config().ConnConfig.Database, pg.Config().ConnConfig.User)
			err = fault.Denied.Errorf("%w; to let it make a publication, run GRANT CREATE ON DATABASE %s TO %s", err, quote.Name(database), pg.user())
		}
	}
	if err == nil {
		err = pg.dropSlot(ctx)
	}
	if err == nil {
		start, _, err = pg.createSlot(ctx, conn, pg.slot, false)
	}
	return publication, start, err
}

// publication returns its oid, or 0.
func (pg *server) publication(ctx context.Context) (oid uint32, err error) {
	return oid, pg.QueryRow(ctx, "SELECT coalesce(max(oid), 0) FROM pg_publication WHERE pubname = $1", pg.slot).Scan(&oid)
}

// dropSlot waits a little for a reader that has just hung up.
func (pg *server) dropSlot(ctx context.Context) error {
	for attempt := 0; ; attempt++ {
		_, err := pg.Exec(ctx, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1", pg.slot)
		if !hasCode(err, objectInUse) || attempt == 100 || !parallel.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
	}
}

func (pg *server) dismantle(ctx context.Context) error {
	if err := pg.dropSlot(ctx); err != nil {
		return err
	}
	_, err := pg.Exec(ctx, "DROP PUBLICATION IF EXISTS "+pg.slot)
	return err
}

// inspect returns the end of the server's log, and why the slot may lack changes that the lake needs, or "".
func (pg *server) inspect(ctx context.Context, state func() groupState) (end pglogrepl.LSN, loss string, err error) {
	g := state()
	var confirmed pglogrepl.LSN
	var status string
	var publication uint32
	err = pg.QueryRow(ctx, `SELECT pg_current_wal_flush_lsn()::text, coalesce(max(confirmed_flush_lsn::text), '0/0'), coalesce(max(wal_status), 'lost'),
		(SELECT coalesce(max(oid), 0) FROM pg_publication WHERE pubname = $1 AND pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot)
		FROM pg_replication_slots WHERE slot_name = $1`, pg.slot).Scan(&end, &confirmed, &status, &publication)
	switch {
	case err != nil:
	case status == "lost" || g.Confirmed == 0:
		loss = fmt.Sprintf("the replication slot %s is lost: it was dropped, or passed max_slot_wal_keep_size", pg.slot)
	case publication != g.Publication:
		loss = fmt.Sprintf("the publication %s was dropped or altered", pg.slot)
	case confirmed > state().Confirmed: // The stream may have confirmed more meanwhile.
		loss = fmt.Sprintf("the replication slot %s has been read beyond what this warehouse has", pg.slot)
	case end < g.Confirmed:
		loss = "PostgreSQL has been restored to an earlier time"
	}
	return end, loss, err
}

func (pg *server) logEnd(ctx context.Context) (end pglogrepl.LSN, err error) {
	return end, pg.QueryRow(ctx, "SELECT pg_current_wal_flush_lsn()::text").Scan(&end)
}

// publish adds a table to the publication, unless it is there.
func (pg *server) publish(ctx context.Context, t *relation) error {
	if t.membership != 0 {
		return nil
	}
	_, err := pg.Exec(ctx, "ALTER PUBLICATION "+pg.slot+" ADD TABLE ONLY "+t.sql())
	if hasCode(err, insufficientPrivilege) {
		return fault.Denied.Errorf("%w; only an owner can publish a table, so in PostgreSQL run GRANT %s TO %s", err, quote.Name(t.owner), pg.user())
	}
	return err
}

func (pg *server) unpublish(ctx context.Context, oid uint32) error {
	t, err := describe(ctx, pg, pg.slot, oid)
	if err == nil && t != nil && t.membership != 0 {
		_, err = pg.Exec(ctx, "ALTER PUBLICATION "+pg.slot+" DROP TABLE ONLY "+t.sql())
	}
	return err
}

// evictLastHolder frees the slot from a server that froze or was cut off, whose connection would keep it until wal_sender_timeout.
func (g *group) evictLastHolder(ctx context.Context, pg *server) error {
	if !g.Term.Seized {
		return nil
	}
	// This fails if we are that server ourselves.
	if err := g.update(func(*state) {}); err != nil {
		return err
	}
	_, err := pg.Exec(ctx, "SELECT pg_terminate_backend(active_pid, 5000) FROM pg_replication_slots WHERE slot_name = $1 AND active", pg.slot)
	if hasCode(err, insufficientPrivilege) { // Then it is another user's, which reading the slot will report.
		return nil
	}
	return err
}
