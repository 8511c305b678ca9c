package tests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro/ocf"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/laketest"
)

// inNewEngine calls use with an engine that has read nothing yet.
func inNewEngine(t *testing.T, config engine.Config, use func(ask func(sql string) ([]string, error))) {
	t.Helper()
	config.Threads = 2
	lake, err := engine.Open(t.Context(), config)
	require.NoError(t, err)
	defer func() { require.NoError(t, lake.Close()) }()
	session := lake.NewSession()
	use(func(sql string) ([]string, error) { return laketest.Lines(session.Query(t.Context(), sql)) })
}

// askOnce runs a text that must succeed in a new engine.
func askOnce(t *testing.T, config engine.Config, sql string) (rows []string) {
	t.Helper()
	inNewEngine(t, config, func(ask func(string) ([]string, error)) {
		var err error
		rows, err = ask(sql)
		require.NoError(t, err, sql)
	})
	return rows
}

// flipBit returns a function that flips the bit back.
func flipBit(t *testing.T, path string, bit int64) (undo func()) {
	undo = func() {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		data[bit/8] ^= 1 << (bit % 8)
		require.NoError(t, os.WriteFile(path, data, 0o666))
	}
	undo()
	return undo
}

// chunkBit returns a bit in the middle of a column's pages in a row group. A negative group counts from the end.
func chunkBit(t *testing.T, path string, group, column int) int64 {
	reader, err := file.OpenParquetFile(path, false)
	require.NoError(t, err)
	defer reader.Close()
	chunk := reader.MetaData().RowGroups[(group+reader.NumRowGroups())%reader.NumRowGroups()].Columns[column].MetaData
	start := chunk.DataPageOffset
	if chunk.GetDictionaryPageOffset() > 0 {
		start = chunk.GetDictionaryPageOffset()
	}
	return 8 * (start + chunk.TotalCompressedSize/2)
}

func onlyFile(t *testing.T, dir, suffix string) string {
	files := laketest.Files(t, dir, suffix)
	require.Len(t, files, 1)
	return files[0]
}

func requireDataLoss(t *testing.T, err error, path string, story ...any) {
	t.Helper()
	require.ErrorIs(t, err, engine.ErrDataLoss, story...)
	require.ErrorContains(t, err, filepath.Base(path), story...)
}

// sampleBits returns random bits of a file. Those of a Parquet file come evenly from its footer, its
// page headers, its bloom filters and the whole of it, since the first three are small.
func sampleBits(t *testing.T, random *rand.Rand, path string, count int) (bits []int64) {
	info, err := os.Stat(path)
	require.NoError(t, err)
	kinds := [][][2]int64{{{0, info.Size()}}}
	if strings.HasSuffix(path, ".parquet") {
		reader, err := file.OpenParquetFile(path, false)
		require.NoError(t, err)
		defer reader.Close()
		var headers, filters [][2]int64
		for _, group := range reader.MetaData().RowGroups {
			for _, chunk := range group.Columns {
				headers = append(headers, [2]int64{chunk.MetaData.DataPageOffset, 16})
				if length := chunk.MetaData.GetBloomFilterLength(); length > 0 {
					filters = append(filters, [2]int64{chunk.MetaData.GetBloomFilterOffset(), int64(length)})
				}
			}
		}
		tail := int64(reader.MetaData().Size() + 20)
		kinds = append(kinds, [][2]int64{{info.Size() - tail, tail}}, headers)
		if !strings.HasSuffix(path, "-deletes.parquet") {
			require.NotEmpty(t, filters)
			kinds = append(kinds, filters)
		}
	}
	for i := range count {
		ranges := kinds[i%len(kinds)]
		r := ranges[random.IntN(len(ranges))]
		bits = append(bits, 8*r[0]+random.Int64N(8*r[1]))
	}
	return bits
}

func TestNoFlippedBitChangesAnAnswer(t *testing.T) {
	const rows = `SELECT i AS id, i % 7 AS kind, 'name ' || i % 50 AS name, {x: i / 3, l: [i, NULL]} AS nested FROM range(5000) r(i)`
	for _, version := range []int{2, 3} {
		t.Run(fmt.Sprint("version ", version), func(t *testing.T) {
			t.Parallel()
			config := engine.Config{Warehouse: t.TempDir(), DataDir: t.TempDir()}
			askOnce(t, config, fmt.Sprintf(`CREATE TABLE t WITH ('format-version' = '%d', 'write.parquet.row-group-limit' = '2048', %s) AS %s;
				DELETE FROM t WHERE id %% 97 = 0`, version, mergeOnRead, rows))
			queries := []string{"SELECT count(*) FROM t", "SELECT sum(id) FROM t WHERE kind = 3", "SELECT count(*) FROM t WHERE name = 'name 7'", "SELECT sum(hash(t)) FROM t"}
			var sound [][]string
			for _, query := range queries {
				sound = append(sound, askOnce(t, config, query))
			}
			random := rand.New(rand.NewPCG(*seed, uint64(version)))
			for _, location := range askOnce(t, config, `SELECT file_path FROM "t$files" UNION ALL SELECT path FROM "t$manifests"
				UNION ALL SELECT arg_max(manifest_list, committed_at) FROM "t$snapshots"`) {
				path, count := strings.TrimPrefix(location, "file://"), sized(3, 200)
				if strings.HasSuffix(path, ".parquet") {
					count *= 4
				}
				for _, bit := range sampleBits(t, random, path, count) {
					undo, story := flipBit(t, path, bit), fmt.Sprintf("bit %d of %s", bit, path)
					inNewEngine(t, config, func(ask func(string) ([]string, error)) {
						for i, query := range queries {
							if got, err := ask(query); err != nil {
								requireDataLoss(t, err, path, story)
							} else {
								require.Equal(t, sound[i], got, story)
							}
						}
						// Puffin's own footer has no checksum, and some of it, such as the writer's name, means nothing.
						if _, err := ask("CALL verify_table('t')"); err != nil || !strings.Contains(filepath.Base(path), "-deletes.") {
							requireDataLoss(t, err, path, story)
						}
					})
					undo()
				}
			}
		})
	}
}

// Which columns to check is read from a query's text, so each way to use a column without its name must count.
func TestADamagedColumnFailsExactlyTheQueriesThatUseIt(t *testing.T) {
	t.Parallel()
	config := engine.Config{Warehouse: t.TempDir()}
	askOnce(t, config, `CREATE TABLE t AS SELECT i AS id, 'v' || i AS "Bad" FROM range(1000) r(i); CREATE VIEW everything AS FROM t;
		CREATE VIEW renamed(a, b) AS FROM t; CREATE VIEW aliased AS SELECT id, bad AS other FROM t; CREATE VIEW stacked AS FROM everything`)
	path := onlyFile(t, config.Warehouse, ".parquet")
	flipBit(t, path, chunkBit(t, path, 0, 1))
	inNewEngine(t, config, func(ask func(string) ([]string, error)) {
		for _, query := range []string{
			"SELECT sum(id) FROM t", "SELECT sum(t.id) FROM t", "SELECT sum(id) FROM (FROM t)", "WITH c AS (FROM t) SELECT sum(id) FROM c",
			"SELECT sum(id) FROM stacked", "SELECT sum(id) FROM t a WHERE EXISTS (SELECT * FROM t b WHERE a.id = b.id)",
		} {
			rows, err := ask(query)
			require.NoError(t, err, query)
			assert.Equal(t, []string{"499500"}, rows, query)
		}
		for _, query := range []string{
			"FROM t", "TABLE t", "SELECT max(BAD) FROM t", "SELECT main.t.bad FROM t", "SELECT t FROM t", "SELECT x FROM t x", "SELECT (t).id, t FROM t",
			"SELECT #2 FROM t", "SELECT b FROM t x(a, b)", "SELECT b FROM (FROM t) x(a, b)", "SELECT x FROM (FROM t) x", "SELECT unnamed_subquery FROM (FROM t)",
			"WITH c(a, b) AS (FROM t) SELECT b FROM c", "WITH c AS (FROM t) SELECT c FROM c", "SELECT max(COLUMNS('^B')) FROM t", "SELECT bad.upper() FROM t",
			"SELECT t.to_json() FROM t", "SELECT count(*) FROM (SELECT DISTINCT * FROM t)", "SELECT count(*) FROM t NATURAL JOIN t u",
			"SELECT count(*) FROM t JOIN t u USING (bad)", "SELECT b FROM (SELECT 1 AS a, '' AS b UNION ALL FROM t)", "SELECT b FROM (SELECT * RENAME (bad AS b) FROM t)",
			"SELECT id FROM (FROM t ORDER BY 2 LIMIT 1)", "SELECT 'v1' IN (SELECT * EXCLUDE (id) FROM t)", "SELECT max FROM (SUMMARIZE t)",
			"SELECT Bad_1 FROM (FROM (VALUES ('')) v(Bad), t)", "SELECT count(*) FROM t PIVOT (count(*) FOR id IN (1))", "SELECT hash(*COLUMNS(*)) FROM t",
			"FROM everything", "SELECT bad FROM stacked", "SELECT stacked FROM stacked", "SELECT b FROM renamed", "SELECT other FROM aliased",
			"CREATE TABLE u AS FROM t", "UPDATE t SET id = -id", "DELETE FROM t WHERE id = 1", "CALL rewrite_data_files('t', strategy => 'all')",
		} {
			_, err := ask(query)
			requireDataLoss(t, err, path, query)
		}
	})
}

func TestALargeFileIsCheckedAsFarAsItIsRead(t *testing.T) {
	t.Parallel()
	config := engine.Config{Warehouse: t.TempDir()}
	askOnce(t, config, `CREATE TABLE t WITH ('write.parquet.compression-codec' = 'uncompressed') AS SELECT i AS id, i AS v FROM range(800000) r(i)`)
	path := onlyFile(t, config.Warehouse, ".parquet")
	flipBit(t, path, chunkBit(t, path, -1, 1))
	inNewEngine(t, config, func(ask func(string) ([]string, error)) {
		for query, want := range map[string]string{"FROM t LIMIT 1": "0|0", "SELECT max(#1) FROM t": "799999"} {
			rows, err := ask(query)
			require.NoError(t, err, query)
			require.Equal(t, []string{want}, rows)
		}
		for _, query := range []string{"FROM t WHERE v % 1000000 = 799999 LIMIT 1", "SELECT sum(#2) FROM t"} {
			_, err := ask(query)
			requireDataLoss(t, err, path, query)
		}
	})
}

func TestDamageInARunningServer(t *testing.T) {
	t.Parallel()
	config := engine.Config{Warehouse: t.TempDir()}
	client := laketest.Dial(t, laketest.Start(t, config, flightsrv.Config{}).Address)
	const sum = "SELECT sum(i) FROM t"
	client.Rows("CREATE TABLE t AS FROM range(1000) r(i)")
	path := onlyFile(t, config.Warehouse, ".parquet")
	refused := func(sql string) {
		err := client.Err(sql)
		require.Equal(t, codes.DataLoss, status.Code(err), "%s: %v", sql, err)
		require.ErrorContains(t, err, filepath.Base(path))
	}
	// The process that wrote a file has not read it yet. A rewrite and verify_table rely on no earlier reading.
	for _, first := range []string{sum, "CALL rewrite_data_files('t', strategy => 'all')", "CALL verify_table('t')"} {
		undo := flipBit(t, path, chunkBit(t, path, 0, 0))
		refused(first)
		refused(sum)
		undo()
		require.Equal(t, []string{"499500"}, client.Rows(sum))
	}
}

func TestDeltaFilesHaveChecksums(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config := engine.Config{Warehouse: t.TempDir(), AllowPaths: []string{dir}, ExportPaths: []string{dir}}
	table := quote.Text(filepath.Join(dir, "d"))
	askOnce(t, config, "COPY (FROM range(1000) r(i)) TO "+table+" (FORMAT delta)")
	path := onlyFile(t, dir, ".parquet")
	flipBit(t, path, chunkBit(t, path, 0, 0))
	inNewEngine(t, config, func(ask func(string) ([]string, error)) {
		_, err := ask("SELECT sum(i) FROM delta_scan(" + table + ")")
		requireDataLoss(t, err, path)
	})
}

func TestDownloadsAreChecked(t *testing.T) {
	t.Parallel()
	const sum = "SELECT sum(i) FROM t"
	store := laketest.StartS3(t, 0)
	var damaged atomic.Int64 // So many more downloads of the data file's pages.
	store.Interfere(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		body := answer.Body.Bytes()
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, ".parquet") && len(body) > 10_000 && damaged.Add(-1) >= 0 {
			body[5000] ^= 1
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(body) // The client may have left.
	})
	config := store.Config(t.TempDir())
	config.FileCacheDir = t.TempDir()
	askOnce(t, config, "CREATE TABLE t WITH ('write.parquet.compression-codec' = 'uncompressed') AS SELECT i, -i AS other FROM range(10000) r(i)")
	key, want := store.Keys(".parquet")[0], []string{"49995000"}

	for _, path := range laketest.Files(t, config.FileCacheDir, ".copy1") { // The cache's damage is not the table's.
		flipBit(t, path, 8*200)
	}
	require.Equal(t, want, askOnce(t, config, sum))

	damaged.Store(1 << 30)
	inNewEngine(t, config, func(ask func(string) ([]string, error)) {
		_, err := ask("CALL verify_table('t')") // Although the cache has a sound copy.
		requireDataLoss(t, err, key)
	})
	for _, threshold := range []int64{1, 1 << 30} {
		config.FileCacheDir, config.RangedReadThreshold = t.TempDir(), threshold
		inNewEngine(t, config, func(ask func(string) ([]string, error)) {
			damaged.Store(1 << 30)
			_, err := ask(sum)
			requireDataLoss(t, err, key)
			damaged.Store(1)
			rows, err := ask(sum)
			require.NoError(t, err)
			require.Equal(t, want, rows)
		})
	}
	// A copy that the cache has dropped is checked again when it comes back.
	config.FileCacheDir = t.TempDir()
	inNewEngine(t, config, func(ask func(string) ([]string, error)) {
		_, err := ask(sum)
		require.NoError(t, err)
		// In one step, since the cache may still be writing its record of the copy there.
		require.NoError(t, os.Rename(config.FileCacheDir, filepath.Join(t.TempDir(), "gone")))
		damaged.Store(1 << 30)
		_, err = ask(sum)
		requireDataLoss(t, err, key)
	})
}

func TestVerifyTable(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config := engine.Config{Warehouse: t.TempDir(), AllowPaths: []string{dir}, ExportPaths: []string{dir}}
	adopted := filepath.Join(dir, "plain.parquet")
	write := func(rows int) string {
		return fmt.Sprintf("COPY (FROM range(%d) r(i)) TO %s", rows, quote.Text(adopted))
	}
	askOnce(t, config, "CREATE TABLE t AS FROM range(9) r(i)")
	replaced := onlyFile(t, config.Warehouse, ".parquet")
	askOnce(t, config, write(5)+"; DELETE FROM t; CALL add_files('t', "+quote.Text(adopted)+")")
	askOnce(t, config, "CREATE TEMP TABLE own AS SELECT 1 AS i; CALL verify_table('own')")

	needed := slices.Concat(laketest.Files(t, config.Warehouse, ".avro"), []string{replaced, adopted, slices.Max(laketest.Files(t, config.Warehouse, ".metadata.json"))})
	var size int64
	for _, path := range needed {
		info, err := os.Stat(path)
		require.NoError(t, err)
		size += info.Size()
	}
	require.Equal(t, []string{fmt.Sprintf("3|%d|%d|1|[]", len(needed), size)}, askOnce(t, config, "CALL verify_table('t')"))

	require.NoError(t, os.Remove(replaced))
	askOnce(t, config, write(4))
	inNewEngine(t, config, func(ask func(string) ([]string, error)) {
		_, err := ask("CALL verify_table('t')")
		requireDataLoss(t, err, replaced)
		require.ErrorContains(t, err, "plain.parquet: it has 4 rows, but its table says 5")
	})
}

func TestBackupAndRestoreCheckWhatTheyCopy(t *testing.T) {
	t.Parallel()
	config, backup := engine.Config{Warehouse: t.TempDir()}, t.TempDir()
	askOnce(t, config, "CREATE TABLE t WITH ("+mergeOnRead+") AS FROM range(1000) r(i); DELETE FROM t WHERE i = 5")
	note := filepath.Join(".deletions", "note")
	plant := func(dir string) {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(note)), 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(dir, note), []byte("x"), 0o666))
	}
	plant(config.Warehouse)
	// eachDamage changes a file in several ways, each of which must fail a copy and leave nothing of it.
	eachDamage := func(path string, copyTo func(dir string) error) {
		whole, err := os.ReadFile(path)
		require.NoError(t, err)
		flipped := slices.Clone(whole)
		flipped[len(whole)-30] ^= 1
		for _, content := range [][]byte{nil, {}, whole[:len(whole)/2], flipped} {
			require.NoError(t, os.Remove(path))
			if content != nil {
				require.NoError(t, os.WriteFile(path, content, 0o666))
			}
			dir := t.TempDir()
			err := copyTo(dir)
			if content == nil && filepath.Base(path) == "catalog.db" {
				require.ErrorIs(t, err, engine.ErrNotFound)
			} else {
				requireDataLoss(t, err, path, "%d bytes of %s", len(content), path)
			}
			left, err := os.ReadDir(dir)
			require.NoError(t, err)
			require.Empty(t, left)
			require.NoError(t, os.WriteFile(path, whole, 0o666))
		}
	}
	withChecksums := func(dir string) []string {
		return slices.Concat(laketest.Files(t, dir, ".parquet"), laketest.Files(t, dir, ".avro"))
	}
	backUp := func(dir string) error {
		_, err := engine.Backup(t.Context(), config, dir)
		return err
	}
	restore := func(dir string) error {
		_, err := engine.Restore(t.Context(), engine.Config{Warehouse: dir}, backup)
		return err
	}
	for _, path := range withChecksums(config.Warehouse) {
		eachDamage(path, backUp)
	}
	require.NoError(t, backUp(backup))
	require.NoFileExists(t, filepath.Join(backup, note))
	for _, path := range append(withChecksums(backup), onlyFile(t, backup, ".metadata.json"), filepath.Join(backup, "catalog.db")) {
		eachDamage(path, restore)
	}
	// Backups of earlier releases have no list.
	require.NoError(t, os.Remove(filepath.Join(backup, "checksums.json")))
	plant(backup)
	for _, path := range laketest.Files(t, backup, ".parquet") {
		eachDamage(path, restore)
	}
	restored := engine.Config{Warehouse: t.TempDir()}
	require.NoError(t, restore(restored.Warehouse))
	require.NoFileExists(t, filepath.Join(restored.Warehouse, note))
	require.Equal(t, []string{"499495"}, askOnce(t, restored, "CALL verify_table('t'); SELECT sum(i) FROM t"))
}

// inBlocks writes an Avro file again as another engine might: without a checksum, and with a block for each
// record. It returns the lengths at which it can be cut and still be valid.
func inBlocks(t *testing.T, path string) (whole []byte, cuts []int) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	reader, err := ocf.NewReader(bytes.NewReader(data))
	require.NoError(t, err)
	defer reader.Close()
	header := maps.Clone(reader.Metadata())
	schema := string(header["avro.schema"])
	maps.DeleteFunc(header, func(key string, _ []byte) bool { return strings.HasPrefix(key, "avro.") })
	var out bytes.Buffer
	writer, err := ocf.NewWriter(&out, reader.Schema(), ocf.WithSchema(schema), ocf.WithMetadata(header))
	require.NoError(t, err)
	for {
		var record map[string]any
		if err := reader.Decode(&record); err != nil {
			require.ErrorIs(t, err, io.EOF)
			break
		}
		require.NoError(t, writer.Flush())
		cuts = append(cuts, out.Len())
		require.NoError(t, writer.Encode(record))
	}
	require.NoError(t, writer.Close())
	require.NoError(t, os.WriteFile(path, out.Bytes(), 0o666))
	return out.Bytes(), cuts
}

// editSummaries changes the summary of each snapshot in a warehouse's only table.
func editSummaries(t *testing.T, dir string, edit func(summary map[string]any)) {
	path := slices.Max(laketest.Files(t, dir, ".metadata.json"))
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var metadata map[string]any
	require.NoError(t, decoder.Decode(&metadata))
	for _, snapshot := range metadata["snapshots"].([]any) {
		edit(snapshot.(map[string]any)["summary"].(map[string]any))
	}
	data, err = json.Marshal(metadata)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, data, 0o666))
}

func TestAnotherEnginesAvroCutBetweenBlocksIsRefused(t *testing.T) {
	t.Parallel()
	const sum = "SELECT sum(i) FROM t"
	config := engine.Config{Warehouse: t.TempDir()}
	paths := askOnce(t, config, "CREATE TABLE t PARTITIONED BY (p) WITH ('flightlake.upkeep' = 'off', "+mergeOnRead+`) AS SELECT i, i % 2 AS p FROM range(9) r(i);
		DELETE FROM t WHERE i = 5; INSERT INTO t VALUES (100, 0);
		SELECT arg_max(manifest_list, committed_at) FROM "t$snapshots" UNION ALL SELECT path FROM "t$manifests" WHERE added_data_files_count = 2`)
	require.Len(t, paths, 2)
	list, manifest := strings.TrimPrefix(paths[0], "file://"), strings.TrimPrefix(paths[1], "file://")
	eachCut := func(path string, statements ...string) {
		whole, cuts := inBlocks(t, path)
		require.Greater(t, len(cuts), 1)
		for _, cut := range cuts {
			require.NoError(t, os.WriteFile(path, whole[:cut], 0o666))
			inNewEngine(t, config, func(ask func(string) ([]string, error)) {
				for _, statement := range append(statements, sum, "SELECT count(*) FROM t", `FROM "t$files"`, "DELETE FROM t WHERE i < 4", "CALL verify_table('t')") {
					_, err := ask(statement)
					requireDataLoss(t, err, path, "%s at %d", statement, cut)
				}
			})
			_, err := engine.Backup(t.Context(), config, t.TempDir())
			requireDataLoss(t, err, path)
		}
		require.NoError(t, os.WriteFile(path, whole, 0o666))
		require.Equal(t, []string{"131"}, askOnce(t, config, sum))
	}
	eachCut(manifest)
	eachCut(list, "INSERT INTO t VALUES (1, 1)")

	// Totals that were wrong before lock nothing away and hide no cut, and neither do missing ones.
	editSummaries(t, config.Warehouse, func(summary map[string]any) { summary["total-data-files"] = "50" })
	eachCut(list)
	editSummaries(t, config.Warehouse, func(summary map[string]any) {
		maps.DeleteFunc(summary, func(key string, _ any) bool { return strings.HasPrefix(key, "total-") })
	})
	eachCut(list)

	editSummaries(t, config.Warehouse, func(summary map[string]any) { summary["added-data-files"] = "50" })
	inNewEngine(t, config, func(ask func(string) ([]string, error)) {
		_, err := ask(sum)
		require.ErrorContains(t, err, "flightlake.ignore-snapshot-totals")
	})
	require.Equal(t, []string{"131"}, askOnce(t, config, "ALTER TABLE t SET TBLPROPERTIES ('flightlake.ignore-snapshot-totals' = 'true'); "+sum))
}
