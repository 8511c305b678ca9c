// Package laketest starts servers and clients for tests, on loopback and in temporary directories.
package laketest

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/catalog/sqlite"
	"github.com/flightlake/flightlake/internal/table/dropped"
)

// Server is an engine behind a real Flight SQL server.
type Server struct {
	Engine  *engine.Engine
	Flight  *flightsrv.Server
	Address string
	// Stop shuts both down. The test's end does so too.
	Stop func()
}

// Open opens an engine, by default on a new warehouse.
func Open(t testing.TB, config engine.Config) *engine.Engine {
	t.Helper()
	if config.Warehouse == "" {
		config.Warehouse = t.TempDir()
	}
	lake, err := engine.Open(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, lake.Close()) })
	return lake
}

// Start opens an engine and serves it.
func Start(t testing.TB, config engine.Config, access flightsrv.Config) *Server {
	t.Helper()
	lake := Open(t, config)
	server, err := flightsrv.New(lake, access)
	require.NoError(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	stop := sync.OnceFunc(func() {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		server.Shutdown(now)
		require.NoError(t, <-served)
		require.NoError(t, lake.Close())
	})
	t.Cleanup(stop)
	return &Server{lake, server, listener.Addr().String(), stop}
}

// Files lists the files under a directory whose names have a suffix, leaving out the catalog's.
func Files(t testing.TB, dir, suffix string) (paths []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.Name() == sqlite.RosterDir || entry.Name() == dropped.Dir) { // They count as part of the catalog.
			return fs.SkipDir
		}
		if err == nil && !entry.IsDir() && strings.HasSuffix(path, suffix) && !strings.HasPrefix(entry.Name(), "catalog.db") {
			paths = append(paths, path)
		}
		if errors.Is(err, fs.ErrNotExist) { // A write in progress has just removed it.
			return nil
		}
		return err
	}))
	return paths
}
