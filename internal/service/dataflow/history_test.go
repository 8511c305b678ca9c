package dataflow_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

// openWithRecord opens a warehouse in which another process has recorded a run.
func openWithRecord(t *testing.T, record string) lake {
	dir := t.TempDir()
	l := open(t, engine.Config{Warehouse: dir})
	require.NoError(t, os.MkdirAll(filepath.Join(dir, ".flows"), 0o777))
	require.NoError(t, os.WriteFile(filepath.Join(dir, ".flows", "20260101-000000000-aaaaaa.json"), []byte(record), 0o666))
	return l
}

func TestARecordOfALaterVersionIsRefused(t *testing.T) {
	t.Parallel()
	for _, record := range []string{`{"version":2,"steps":[]}`, `{"version":2,"steps":{"s":{}}}`} {
		_, err := openWithRecord(t, record).try("FROM sys.flow_runs")
		require.ErrorIs(t, err, engine.ErrUnsupported, record)
		require.ErrorContains(t, err, "aaaaaa.json: it is not in version 1 of the format; a later flightlake may have written it")
	}
}

func TestARunThatTookNoTimeKeepsThatTime(t *testing.T) {
	t.Parallel()
	l := openWithRecord(t, `{"version":1,"id":"20260101-000000000-aaaaaa","state":"failed","started":"2026-01-01T00:00:00Z","ms":0,"steps":[{"step":"s"}]}`)
	l.lastRun("total_ms", "0")
}

func TestACommitThatFailsShowsInTheRunsState(t *testing.T) {
	t.Parallel()
	const flow = `
steps:
  src: {query: SELECT 1 AS id}
  stored: {load: src, into: t, mode: append}
  exported: {load: src, delta: "s3://lake/out/t", mode: create}`
	for _, c := range []struct {
		// refused is the end of the key that the store neither takes nor shows.
		refused, state, rows string
		deltaFiles           int
	}{
		{"/v2.metadata.json", "unknown|NULL", "0", 0},
		{"/00000000000000000000.json", "partial|exported", "1", 1},
	} {
		s3 := laketest.StartS3(t, 0)
		config := s3.Config(t.TempDir())
		config.Catalog, config.ExportPaths = "hadoop:", []string{"s3://lake/out"}
		l := open(t, config)
		l.rows("CREATE TABLE t (id INT)")
		var tried atomic.Bool
		s3.Interfere(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if strings.HasSuffix(r.URL.Path, c.refused) && (r.Method == http.MethodPut || tried.Load()) {
				tried.Store(true)
				laketest.Refuse(w, http.StatusInternalServerError, "InternalError")
				return
			}
			store.ServeHTTP(w, r)
		})
		_, err := l.try(call(flow))
		require.ErrorIs(t, err, engine.ErrOutcomeUnknown)
		s3.Interfere(nil)
		l.lastRun("DISTINCT state, failed_step", c.state)
		l.expect("SELECT count(*) FROM t", c.rows)
		exported := slices.DeleteFunc(s3.Keys(".parquet"), func(key string) bool { return !strings.HasPrefix(key, "out/") })
		require.Len(t, exported, c.deltaFiles)
	}
}
