package pgsync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
)

// sessionSettings fix how values are spelled, and keep a server's defaults from cutting a copy short or hiding rows.
var sessionSettings = map[string]string{
	"client_encoding": "UTF8", "DateStyle": "ISO", "TimeZone": "UTC", "IntervalStyle": "iso_8601", "bytea_output": "hex", "extra_float_digits": "3",
	"statement_timeout": "0", "lock_timeout": "0", "idle_in_transaction_session_timeout": "0", "row_security": "off",
}

// The SQLSTATEs that are handled specially.
const (
	insufficientPrivilege   = "42501"
	objectInUse             = "55006"
	limitExceeded           = "53400"
	lockNotAvailable        = "55P03"
	invalidByteSequence     = "22021"
	untranslatableCharacter = "22P05"
)

// server is a pool of connections to a group's database.
type server struct {
	*pgxpool.Pool
	slot string
}

// configOf returns a group's connection settings. A group without a conninfo of its own uses the setting sync_conninfo.
func (s *Service) configOf(g groupState) (*pgxpool.Config, error) {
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
	conn.ConnectTimeout, config.MaxConns = cmp.Or(conn.ConnectTimeout, 10*time.Second), maxCopies+2 // Each copy may wait to publish its table.
	return config, nil
}

func hostOf(c *pgx.ConnConfig) string { return net.JoinHostPort(c.Host, fmt.Sprint(c.Port)) }

// connect returns a pool that connects on first use. The caller closes it.
func (s *Service) connect(g groupState) (*server, error) {
	config, err := s.configOf(g)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(s.alive, config)
	return &server{pool, g.Slot}, err
}

// dial opens a connection for much data, or for replication's commands.
func (pg *server) dial(ctx context.Context, replication bool) (*pgx.Conn, error) {
	config := pg.Config().ConnConfig
	config.BuildFrontend = bulkFrontend
	if replication {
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
