package fuzz

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/internal/parquet/footer"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/scanplan"
)

// seedFiles runs a script in a new warehouse, and adds the files that it leaves with a suffix to the seeds.
func seedFiles(f *testing.F, suffix, script string) (paths []string) {
	lake := laketest.Open(f, engine.Config{Threads: 1})
	_, err := lake.NewSession().Exec(f.Context(), script)
	require.NoError(f, err)
	paths = laketest.Files(f, lake.Warehouse(), suffix)
	require.NotEmpty(f, paths)
	for _, path := range paths {
		f.Add(readFile(f, path))
	}
	return paths
}

func readFile(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func writeFile(t testing.TB, path string, data []byte) string {
	require.NoError(t, os.WriteFile(path, data, 0o666))
	return path
}

const mixedTable = `CREATE TABLE t WITH ('format-version' = '3') AS SELECT 1 AS i, 'é' AS s, 1.5 AS d, 'nan'::DOUBLE AS f, {'l': [1], 'm': MAP {'k': DATE '2025-01-01'}} AS n`

func FuzzParquetFooters(f *testing.F) {
	seeds := seedFiles(f, ".parquet", mixedTable)
	table, err := catalog.Read(f.Context(), storage.Store{}, catalog.Ident{}, slices.Max(laketest.Files(f, filepath.Dir(filepath.Dir(seeds[0])), ".metadata.json")))
	require.NoError(f, err)
	modes := map[int]footer.Mode{}
	for id := range table.Schema.HighestFieldID() {
		modes[id+1] = footer.Mode{Counts: true, Bounds: true, Truncate: id % 2}
	}
	path := filepath.Join(f.TempDir(), "fuzzed.parquet")
	f.Fuzz(func(t *testing.T, data []byte) {
		read, err := footer.Read(writeFile(t, path, data))
		if err != nil {
			require.ErrorContains(t, err, path)
			return
		}
		chunks, err := footer.NewLayouts().Chunks(path, func() (*footer.Footer, error) { return read, nil })
		require.NoError(t, err)
		require.Len(t, read.SplitOffsets(), len(chunks.Groups))
		everything := footer.Reading{Last: len(chunks.Groups)}
		for i := range chunks.Layout.Columns {
			everything.Columns = append(everything.Columns, i)
		}
		for _, r := range chunks.Ranges(everything) {
			require.True(t, r.Offset >= 0 && r.Length > 0 && r.Offset+r.Length <= int64(len(data)), "%+v", r)
		}
		_, _ = footer.Verify(t.Context(), bytes.NewReader(data), int64(len(data)))
		_, _ = read.Metrics(table.Schema, nil, modes) // Both may refuse, but not panic.
	})
}

const mergeOnRead = `CREATE TABLE t WITH ('format-version' = '%d', 'write.delete.mode' = 'merge-on-read') AS FROM range(9) r(i); DELETE FROM t WHERE i IN (1, 5)`

func FuzzPositionDeletes(f *testing.F) {
	seedFiles(f, "-deletes.parquet", fmt.Sprintf(mergeOnRead, 2))
	path := filepath.Join(f.TempDir(), "fuzzed")
	f.Fuzz(func(t *testing.T, data []byte) {
		byFile, err := deletes.Read(storage.Store{}, scanplan.DeleteFile{Content: scanplan.Content{Path: writeFile(t, path, data), Format: iceberg.ParquetFile, Rows: 2}})
		if err != nil {
			return
		}
		encoded, err := deletes.Encode(byFile)
		require.NoError(t, err)
		again, err := deletes.Read(storage.Store{}, scanplan.DeleteFile{Content: scanplan.Content{Path: writeFile(t, path, encoded), Format: iceberg.ParquetFile, Rows: 2}})
		require.NoError(t, err)
		for file, positions := range byFile {
			require.Equal(t, slices.Collect(positions.Positions()), slices.Collect(again[file].Positions()))
		}
	})
}

// A vector has a checksum, so damage must never change what it deletes.
func FuzzDeletionVectors(f *testing.F) {
	seeds := seedFiles(f, ".puffin", fmt.Sprintf(mergeOnRead, 3))
	table, err := catalog.Read(f.Context(), storage.Store{}, catalog.Ident{}, slices.Max(laketest.Files(f, filepath.Dir(filepath.Dir(seeds[0])), ".metadata.json")))
	require.NoError(f, err)
	plan, err := scanplan.NewPlanner(cache.Limits{}).Plan(f.Context(), table.Scan(scanplan.Filter{}))
	require.NoError(f, err)
	vector, sound := plan.Deletes[0], readFile(f, seeds[0])
	vector.Path = filepath.Join(f.TempDir(), "fuzzed")
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, data []byte) {
		// Each process has paths of its own, so only the start of the file, with the vector, is taken from the input.
		damaged := slices.Clone(sound)
		copy(damaged[:vector.Offset+vector.Length], data)
		for _, content := range [][]byte{data, damaged} {
			writeFile(t, vector.Path, content)
			if byFile, err := deletes.Read(storage.Store{}, vector); err == nil {
				require.Equal(t, []uint64{1, 5}, slices.Collect(byFile[vector.DataFile].Positions()))
			}
		}
	})
}

func FuzzTableMetadata(f *testing.F) {
	seedFiles(f, ".metadata.json", mixedTable+"; ALTER TABLE t ADD COLUMN b BIGINT DEFAULT 9007199254740993; CREATE VIEW v AS SELECT i FROM t")
	path := filepath.Join(f.TempDir(), "fuzzed.metadata.json")
	f.Fuzz(func(t *testing.T, data []byte) {
		table, err := catalog.Read(t.Context(), storage.Store{}, catalog.Ident{}, writeFile(t, path, data))
		if err != nil {
			require.ErrorContains(t, err, path)
		} else {
			require.NotNil(t, table.Schema)
		}
	})
}

// Whatever a record claims, the cache counts no more than the copy has.
func FuzzCacheRecords(f *testing.F) {
	for _, ranges := range []string{`{"Offset": 0, "Length": 8}`, `{"Offset": 2, "Length": 2}`, `{"Offset": 0, "Length": 4}, {"Offset": 0, "Length": 4}`, `{"Offset": 4, "Length": -9}`, `{"Offset": 4, "Length": 99}`} {
		f.Add([]byte(`{"Key": "k", "Size": 8, "Ranges": [` + ranges + `]}`))
	}
	const content = "12345678"
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, record []byte) {
		writeFile(t, dir+"/a.copy1", []byte(content))
		writeFile(t, dir+"/a.copy1.json", record)
		disk, err := cache.OpenDisk(dir, cache.Limits{MaxBytes: 1 << 20})
		require.NoError(t, err)
		defer disk.Close()
		require.True(t, 0 <= disk.Stats().Bytes && disk.Stats().Bytes <= int64(len(content)), "%+v", disk.Stats())
		file := disk.Hold("k")
		defer disk.Remove("k")
		defer file.Release()
		require.NoError(t, file.Fill(t.Context(), nil, func(_ context.Context, _ []cache.Range, to io.WriterAt) (int64, error) {
			n, err := to.WriteAt([]byte(content), 0)
			return int64(n), err
		}))
		require.Equal(t, content, string(readFile(t, file.Path())))
	})
}

// A value in a directory's name comes back as it was before Hive escaped it.
func FuzzHivePaths(f *testing.F) {
	for _, value := range []string{"01", "2025-01-02", "a%2Fb%3D", "100%", "x=y", "it's *"} {
		f.Add(value)
	}
	dir := f.TempDir()
	session := laketest.Open(f, engine.Config{Threads: 1, AllowPaths: []string{dir}, ExportPaths: []string{dir}}).NewSession()
	_, err := session.Exec(f.Context(), "COPY (SELECT 1 AS n) TO "+quote.Text(dir+"/one.parquet"))
	require.NoError(f, err)
	data := readFile(f, dir+"/one.parquet")
	f.Fuzz(func(t *testing.T, value string) {
		root := dir + "/raw"
		defer os.RemoveAll(root)
		if strings.Contains(value, "/") || os.MkdirAll(root+"/k="+value, 0o777) != nil {
			return
		}
		writeFile(t, root+"/k="+value+"/a.parquet", data)
		rows, err := laketest.Lines(session.Query(t.Context(), "BEGIN; CALL add_files('t', "+quote.Text(root)+"); SELECT hex(k::VARCHAR) FROM t WHERE k IS NOT NULL"))
		_, undone := session.Exec(t.Context(), "ROLLBACK")
		require.NoError(t, undone)
		if plain, err := url.PathUnescape(value); err == nil && utf8.ValidString(plain) {
			value = plain
		}
		if !refused(t, err) && value != "__HIVE_DEFAULT_PARTITION__" {
			require.Equal(t, []string{fmt.Sprintf("%X", value)}, rows)
		}
	})
}
