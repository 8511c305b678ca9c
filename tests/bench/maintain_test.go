package bench

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/laketest"
)

// BenchmarkAddFiles adopts 10,000 small files, beside PyIceberg's add_files.
func BenchmarkAddFiles(b *testing.B) {
	const files = 10_000
	dir := b.TempDir()
	execute(b, embedded(b), fmt.Sprintf(`COPY (SELECT *, row_number() OVER () %% %d AS file FROM (%s LIMIT %d)) TO %s
		(FORMAT parquet, PARTITION_BY (file), HIVE_FILE_PATTERN false, FILENAME_PATTERN '{uuid}')`, files, tpchRows(b, "orders"), 10*files, quote.Text(dir)))
	require.Len(b, laketest.Files(b, dir, ".parquet"), files)
	s := serve(b, "--allow-path", dir)
	for _, c := range []struct{ name, option string }{{"rows", ""}, {"footers", ", footers_only => true"}} {
		b.Run(c.name, func(b *testing.B) {
			compare(b, 3, func() time.Duration {
				s.Rows("DROP TABLE IF EXISTS t")
				return timed(func() {
					require.Regexp(b, fmt.Sprint("^", files, `\|`), s.Rows("CALL add_files('t', " + quote.Text(dir) + c.option + ")")[0])
				})
			}, pyiceberg(b, "add_files", dir))
		})
	}
}

// BenchmarkCompaction joins lineitem from 100 files. The baseline is DuckDB copying those files into one, unsynced.
func BenchmarkCompaction(b *testing.B) {
	s, out := serve(b).cold(), quote.Text(filepath.Join(b.TempDir(), "out.parquet"))
	start := s.Rows("CREATE TABLE t WITH ('write.target-file-size-bytes' = '1', 'write.parquet.row-group-limit' = '60000') AS " + tpchRows(b, "lineitem") +
		`; ALTER TABLE t RESET ('write.target-file-size-bytes', 'write.parquet.row-group-limit'); SELECT snapshot_id FROM "t$refs"`)[0]
	files := s.Rows(`SELECT CAST(list(file_path) AS JSON) FROM "t$files"`)[0]
	db := embedded(b, "SET preserve_insertion_order = false")
	compare(b, 5, func() time.Duration {
		s.Rows("CALL rollback_to_snapshot('t', " + start + ")")
		return timed(func() { s.Rows("CALL rewrite_data_files('t')") })
	}, func() time.Duration {
		return timed(func() {
			execute(b, db, "COPY (FROM read_parquet("+strings.ReplaceAll(files, `"`, "'")+")) TO "+out+" ("+plainCopy+")")
		})
	})
}

// BenchmarkScanWithDeletes aggregates lineitem with 1% of its rows marked deleted, and with none.
func BenchmarkScanWithDeletes(b *testing.B) {
	s := serve(b).cold()
	for _, version := range []string{"2", "3"} {
		b.Run("version-"+version, func(b *testing.B) {
			s.Rows("DROP TABLE IF EXISTS t PURGE; CREATE TABLE t WITH ('write.delete.mode' = 'merge-on-read', 'format-version' = '" + version + "') AS " +
				tpchRows(b, "lineitem") + "; ALTER TABLE t CREATE TAG clean; DELETE FROM t WHERE hash(l_orderkey, l_linenumber) % 100 = 0")
			scan := func(table string) func() time.Duration {
				return func() time.Duration {
					return timed(func() {
						s.Rows("SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice * (1 - l_discount)), count(*) FROM " + table + " GROUP BY ALL")
					})
				}
			}
			compare(b, 15, scan("t"), scan(`"t$tag_clean"`))
		})
	}
}

// BenchmarkOldTable compares a table with the default properties after 10,000 commits, whose snapshots it all still
// has, with tables after 10. The old one's time includes the upkeep that its commits set off.
func BenchmarkOldTable(b *testing.B) {
	s, next := serve(b).cold(), 0
	insert := func(table string, commits int) {
		for range commits {
			next++
			s.Rows(fmt.Sprintf("INSERT INTO %s VALUES (%d, 'some text')", table, next))
		}
	}
	create := func(table string, commits int) {
		s.Rows("DROP TABLE IF EXISTS " + table + " PURGE; CREATE TABLE " + table + " (id BIGINT, v VARCHAR)")
		insert(table, commits)
	}
	create("aged", 10_000)
	b.Log("snapshots, data files, manifests:", s.Rows(`SELECT (SELECT count(*) FROM "aged$snapshots"), (SELECT count(*) FROM "aged$files"), (SELECT count(*) FROM "aged$manifests")`))
	onDisk := diskUse(b, s.warehouse)
	const commits = 4
	b.Run("commit", func(b *testing.B) {
		compare(b, 61, func() time.Duration { return timed(func() { insert("aged", commits) }) / commits }, func() time.Duration {
			create("young", 10-commits/2)
			return timed(func() { insert("young", commits) }) / commits
		})
		b.ReportMetric(float64(onDisk)/(1<<20), "disk-MiB")
	})
	for name, query := range map[string]func(table string) string{
		"lookup": func(table string) string { return fmt.Sprint("FROM ", table, " WHERE id = ", next) },
		"sum":    func(table string) string { return "SELECT sum(id) FROM " + table },
	} {
		b.Run(name, func(b *testing.B) {
			ask := func(table string) time.Duration { return timed(func() { s.Rows(query(table)) }) }
			compare(b, 61, func() time.Duration { insert("aged", 1); return ask("aged") }, func() time.Duration { create("young", 10); return ask("young") })
		})
	}
}

// diskUse returns the bytes of the blocks that the files under a directory take.
func diskUse(b *testing.B, dir string) (bytes int64) {
	for _, path := range laketest.Files(b, dir, "") {
		var info syscall.Stat_t
		if syscall.Stat(path, &info) == nil { // Upkeep may just have removed it.
			bytes += 512 * info.Blocks
		}
	}
	return bytes
}
