package pgsync

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/base/quote"
)

func createSlot(ctx context.Context, conn *pgx.Conn, name string, temporary bool) (lsn pglogrepl.LSN, snapshot string, err error) {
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

// establish creates the slot anew. The publication must be older than the slot, or the slot cannot be read.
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
	// This comes first, because it fails while another lake reads the slot, whose publication must then stay as it is.
	if err := pg.dropSlot(ctx); err != nil {
		return 0, 0, err
	}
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
		start, _, err = createSlot(ctx, conn, pg.slot, false)
	}
	return publication, start, err
}

// publication returns the publication's oid, or 0 if it does not exist.
func (pg *server) publication(ctx context.Context) (oid uint32, err error) {
	err = pg.QueryRow(ctx, "SELECT coalesce(max(oid), 0) FROM pg_publication WHERE pubname = $1", pg.slot).Scan(&oid)
	return oid, err
}

// dropSlot drops the slot, waiting briefly for a reader that has just disconnected.
func (pg *server) dropSlot(ctx context.Context) error {
	for attempt := 0; ; attempt++ {
		_, err := pg.Exec(ctx, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1", pg.slot)
		if !hasCode(err, objectInUse) || attempt == 100 || !parallel.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
	}
}

func (pg *server) dropReplication(ctx context.Context) error {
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
	err = pg.QueryRow(ctx, "SELECT pg_current_wal_flush_lsn()::text").Scan(&end)
	return end, err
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
	t, err := pg.describe(ctx, oid)
	if err == nil && t != nil && t.membership != 0 {
		_, err = pg.Exec(ctx, "ALTER PUBLICATION "+pg.slot+" DROP TABLE ONLY "+t.sql())
	}
	return err
}
