package bench

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/laketest"
)

// postgres is a real server on loopback, which syncs nothing to its disk.
type postgres struct {
	b        *testing.B
	dir, url string
}

func startPostgres(b *testing.B) *postgres {
	b.Helper()
	require.NoError(b, installPeers())
	dir, err := os.MkdirTemp("", "postgres")
	require.NoError(b, err)
	require.NoError(b, os.Chmod(dir, 0o777))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	require.NoError(b, listener.Close())
	pg := &postgres{b, dir, "postgres://lake@" + listener.Addr().String() + "/postgres"}
	pg.run("initdb", "-U", "lake", "-A", "trust", "-E", "UTF8", "--no-sync", "data")
	pg.run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", fmt.Sprint("-h 127.0.0.1 -k '' -p ", listener.Addr().(*net.TCPAddr).Port,
		" -c wal_level=logical -c fsync=off -c autovacuum=off -c shared_buffers=2GB -c max_wal_size=8GB -c full_page_writes=off"))
	b.Cleanup(func() {
		pg.run("pg_ctl", "stop", "-D", "data", "-m", "immediate")
		require.NoError(b, os.RemoveAll(dir))
	})
	return pg
}

func (pg *postgres) run(program string, arguments ...string) string {
	path, err := filepath.EvalSymlinks(laketest.Tools("servers", "bin", program)) // The user nobody may not reach the link.
	require.NoError(pg.b, err)
	command := exec.Command(path, arguments...)
	command.Dir = pg.dir
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root.
		const nobody = 65534
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	output, err := command.CombinedOutput()
	require.NoError(pg.b, err, "%s", output)
	return strings.TrimSpace(string(output))
}

func (pg *postgres) sql(format string, args ...any) string {
	return pg.run("psql", pg.url, "--no-psqlrc", "-qAtc", fmt.Sprintf(format, args...))
}
