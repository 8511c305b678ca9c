package bench

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/quote"
)

const (
	syncedColumns = "(id bigint PRIMARY KEY, customer int, total numeric(12,2), placed timestamptz, status text, note text)"
	// syncedRow has the values for a number i.
	syncedRow = "i, i %% 9973, i %% 100000 / 100.0, timestamptz '2025-01-01' + i * interval '1.001 s', 'state ' || i %% 5, md5(i::text)"
	// syncedDigest reads the same in PostgreSQL and in the lake.
	syncedDigest = "SELECT count(*), sum(id), sum(customer * (id %% 97)), CAST(sum(total) * 100 AS bigint), sum(length(note || status)) FROM %s"

	backlogChanges, backlogRows = 1_000_000, 1_000_000
)

func (s *server) awaitSync(condition string) {
	for s.Rows("SELECT " + condition + " FROM sync.status")[0] != "true" {
		require.Empty(s.b, s.Rows("SELECT error FROM sync.status WHERE error IS NOT NULL"))
		time.Sleep(100 * time.Millisecond)
	}
}

// BenchmarkSyncCopy is a table's first copy, beside psql's COPY to nowhere and then DuckDB's writing of the rows from its memory.
func BenchmarkSyncCopy(b *testing.B) {
	const rows = 3_000_000
	pg := startPostgres(b)
	s := serve(b, "--sync-conninfo", pg.url)
	pg.sql("CREATE TABLE t %s; INSERT INTO t SELECT "+syncedRow+" FROM generate_series(1, %d) i", syncedColumns, rows)
	pg.sql("VACUUM FREEZE t")
	ours := func() time.Duration {
		took := timed(func() {
			s.Rows("CALL sync.add_table('t')")
			s.awaitSync("state <> 'SNAPSHOT'")
		})
		require.Equal(b, []string{pg.sql(syncedDigest, "t")}, s.Rows(fmt.Sprintf(syncedDigest, "t")))
		s.Rows("CALL sync.remove_table('t', drop_target => true)")
		return took
	}
	ours()
	db := embedded(b, "CREATE TABLE t AS SELECT * EXCLUDE (_source) FROM "+s.dataFiles("t"), "SET preserve_insertion_order = false")
	compare(b, 5, ours, func() time.Duration {
		return timed(func() {
			pg.run("psql", pg.url, "--no-psqlrc", "-o", "/dev/null", "-c", "COPY t TO STDOUT")
			execute(b, db, fmt.Sprintf("COPY t TO %s (%s)", quote.Text(filepath.Join(s.shared, "t.parquet")), plainCopy))
		})
	})
}

// backlog is a group whose sources, of a million rows together, go into one target.
type backlog struct {
	*server
	pg              *postgres
	name            string
	sources, filled int
}

func newBacklog(s *server, pg *postgres, name string, sources int) *backlog {
	s.Rows(fmt.Sprintf("CALL sync.create_group('%s', %s)", name, quote.Text(pg.url)))
	union := ""
	for n := range sources {
		pg.sql("CREATE TABLE %s%d %s; INSERT INTO %[1]s%[2]d SELECT "+syncedRow+" FROM generate_series(1, %[4]d) i", name, n, syncedColumns, backlogRows/sources)
		s.Rows(fmt.Sprintf("CALL sync.add_table('%s%d', '%[1]s', '%[1]s', fan_in => true)", name, n))
		union += fmt.Sprintf(" UNION ALL TABLE %s%d", name, n)
	}
	pg.sql("CREATE VIEW %s AS %s", name, union[len(" UNION ALL"):])
	l := &backlog{server: s, pg: pg, name: name, sources: sources}
	l.catchUp("true")
	return l
}

// catchUp waits until the group streams and a condition holds of its sources, and then disables it.
func (l *backlog) catchUp(condition string) time.Duration {
	took := timed(func() {
		l.Rows("CALL sync.enable_group('" + l.name + "')")
		l.awaitSync("bool_and(state = 'STREAMING') AND " + condition)
	})
	require.Equal(l.b, []string{l.pg.sql(syncedDigest, l.name)}, l.Rows(fmt.Sprintf(syncedDigest, l.name)))
	// So that the next round is not sent these changes again.
	for end := l.pg.sql("SELECT pg_current_wal_flush_lsn()"); l.pg.sql("SELECT bool_and(confirmed_flush_lsn >= '%s') FROM pg_replication_slots WHERE active", end) != "t"; {
		time.Sleep(100 * time.Millisecond)
	}
	l.Rows("CALL sync.disable_group('" + l.name + "')")
	return took
}

// fill commits a million changes, a hundred at a time and to each source in turn: 40 inserts, 40 scattered updates and 20 deletes.
func (l *backlog) fill() {
	const transactions = backlogChanges / 100
	each, body := transactions/l.sources, ""
	for n := range l.sources {
		body += fmt.Sprintf(`INSERT INTO %[1]s%[2]d SELECT `+syncedRow+` FROM generate_series(%[3]d + k * 40 + 1, %[3]d + k * 40 + 40) i;
			UPDATE %[1]s%[2]d SET customer = customer + 1, status = 'changed' WHERE id = ANY (ARRAY(SELECT k * 20 + 21 + (k * 40 + j) * 7919 %% %[4]d FROM generate_series(1, 40) j));
			DELETE FROM %[1]s%[2]d WHERE id BETWEEN k * 20 + 1 AND k * 20 + 20; COMMIT;`, l.name, n, backlogRows/l.sources, backlogRows/l.sources-1)
	}
	l.pg.sql("DO $$ DECLARE k bigint := %d; BEGIN WHILE k < %d LOOP %s k := k + 1; END LOOP; END $$", l.filled*each, (l.filled+1)*each, body)
	l.filled++
}

func (l *backlog) drain() time.Duration {
	return l.catchUp(fmt.Sprint("sum(rows_synced) = ", backlogRows+l.filled*backlogChanges))
}

// BenchmarkSyncBacklog applies a million changes, beside pg_recvlogical reading the same to nowhere.
func BenchmarkSyncBacklog(b *testing.B) {
	pg := startPostgres(b)
	l := newBacklog(serve(b), pg, "one", 1)
	publication := pg.sql("SELECT pubname FROM pg_publication")
	pg.sql("SELECT pg_create_logical_replication_slot('baseline', 'pgoutput')")
	compare(b, 3, func() time.Duration {
		l.fill()
		return l.drain()
	}, func() time.Duration {
		end := pg.sql("SELECT pg_current_wal_flush_lsn()")
		return timed(func() {
			pg.run("pg_recvlogical", "-d", pg.url, "--slot", "baseline", "--start", "--endpos", end, "-f", "/dev/null", "--fsync-interval", "0",
				"-o", "proto_version=1", "-o", "publication_names="+publication)
		})
	})
}

// BenchmarkSyncFanIn applies a million changes to four sources of one target, beside as many to one.
func BenchmarkSyncFanIn(b *testing.B) {
	round := func(l *backlog) func() time.Duration {
		return func() time.Duration {
			l.fill()
			return l.drain()
		}
	}
	compare(b, 3, round(newBacklog(serve(b), startPostgres(b), "four", 4)), round(newBacklog(serve(b), startPostgres(b), "one", 1)))
}

// BenchmarkSyncMemory has a lake with one thread and little memory meet a backlog of one million changes, and then of six.
func BenchmarkSyncMemory(b *testing.B) {
	l := newBacklog(serve(b, "--memory-limit", "512MiB", "--threads", "1"), startPostgres(b), "one", 1)
	for _, millions := range []int{1, 6} {
		for range millions {
			l.fill()
		}
		b.ReportMetric(l.drain().Seconds(), fmt.Sprint(millions, "M-s"))
		b.ReportMetric(l.MiB("VmHWM"), fmt.Sprint(millions, "M-peak-MiB"))
	}
	b.ReportMetric(0, "ns/op")
}
