package tests

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/tests/disk"
)

var (
	diskModes = []string{
		"'write.delete.mode' = 'merge-on-read', 'write.merge.mode' = 'merge-on-read', 'flightlake.large-file-size-bytes' = '1'", // UPDATE splices.
		"'format-version' = '3', " + mergeOnRead, "'format-version' = '2'",
	}
	// diskStatements adds what the object store's test cannot do, or does not need.
	diskStatements = append(slices.Clone(faultStatements),
		"BEGIN; CREATE TABLE u AS FROM t; DELETE FROM t WHERE id = 3; COMMIT",
		"CREATE VIEW w AS SELECT v FROM t",
	)
)

func diskSetup(mode string) string {
	return "DROP VIEW IF EXISTS w; DROP TABLE IF EXISTS u PURGE; DROP TABLE IF EXISTS t PURGE; " + strings.Replace(faultSetup, "$MODE", mode, 1)
}

// describeLake returns the rows of every view, table and snapshot, and so fails if any of their files is damaged.
func describeLake(query func(sql string) ([]string, error)) (string, error) {
	tables, err := query("SELECT table_schema, table_name, table_type FROM information_schema.tables WHERE table_schema NOT IN ('sys', 'information_schema') ORDER BY ALL")
	for i, table := range tables {
		fields := strings.Split(table, "|")
		name := fields[0] + "." + fields[1]
		versions := []string{name}
		if fields[2] != "VIEW" {
			snapshots, err := query(fmt.Sprintf(`SELECT snapshot_id FROM %s."%s$snapshots" ORDER BY committed_at`, fields[0], fields[1]))
			if err != nil {
				return "", err
			}
			for _, id := range snapshots {
				versions = append(versions, fmt.Sprintf("%s AT (VERSION => %s)", name, id))
			}
		}
		for i, version := range versions {
			versions[i] = fmt.Sprintf("(SELECT list(r::VARCHAR ORDER BY r) FROM (FROM %s) r)", version)
		}
		rows, err := query("SELECT " + strings.Join(versions, ", "))
		if err != nil {
			return "", err
		}
		tables[i] = name + " " + rows[0]
	}
	return strings.Join(tables, "\n"), err
}

// watchedServer is the real binary on a new warehouse, whose syncs are followed.
type watchedServer struct {
	*laketest.Client
	t         *testing.T
	process   *laketest.Process
	warehouse string
	power     *disk.Power

	mu     sync.Mutex
	before func(disk.Call) syscall.Errno
}

// serveWatched leaves out the syncs of the paths that match ignored, as if the server did not make them.
func serveWatched(t *testing.T, ignored string) *watchedServer {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	s := &watchedServer{t: t, warehouse: filepath.Join(root, "new", "lake"), power: disk.NewPower(t, root)}
	isIgnored := regexp.MustCompile("^.*(" + ignored + ")$").MatchString
	s.process = laketest.ServeUnder(t, disk.Watch(t, root, func(call disk.Call) (errno syscall.Errno) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.before != nil {
			errno = s.before(call)
		}
		if errno == 0 && call.Name == "sync" && (ignored == "" || !isIgnored(call.Path)) {
			s.power.Sync(call.Path)
		}
		return errno
	}), "--warehouse", s.warehouse, "--manifest-cache-size", "0", "--log-level", "error")
	s.Client = laketest.Dial(t, s.process.Address)
	return s
}

// run shows each call that a statement makes to before, which may fail it.
func (s *watchedServer) run(statement string, before func(disk.Call) syscall.Errno) error {
	set := func(before func(disk.Call) syscall.Errno) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.before = before
	}
	set(before)
	defer set(nil)
	_, err := s.ExecuteUpdate(s.t.Context(), statement)
	return err
}

func (s *watchedServer) state() string {
	state, err := describeLake(func(sql string) ([]string, error) { return laketest.Lines(s.Query(s.t.Context(), sql)) })
	require.NoError(s.t, err)
	return state
}

// reboot opens what a power cut has left, describes it, and sees that it takes a write.
func (s *watchedServer) reboot(image disk.Image) (state string, err error) {
	require.NoError(s.t, image.Restore())
	lake, err := engine.Open(s.t.Context(), engine.Config{Warehouse: s.warehouse, Threads: 1})
	if err != nil {
		return "", err
	}
	session := lake.NewSession()
	state, err = describeLake(func(sql string) ([]string, error) { return laketest.Lines(session.Query(s.t.Context(), sql)) })
	_, writeErr := session.Exec(s.t.Context(), "CREATE SCHEMA rebooted")
	return state, errors.Join(err, writeErr, lake.Close())
}

// powerCut is an image, with the states in which it may be.
type powerCut struct {
	when    string
	image   disk.Image
	allowed []string
}

func (s *watchedServer) cut(when string, allowed ...string) (cuts []powerCut) {
	for i, image := range s.power.Cut() {
		cuts = append(cuts, powerCut{fmt.Sprintf("%s (image %d)", when, i), image, allowed})
	}
	return cuts
}

// survive ends the server, and checks each cut.
func (s *watchedServer) survive(cuts []powerCut) {
	s.process.Kill()
	for _, cut := range cuts {
		state, err := s.reboot(cut.image)
		require.NoError(s.t, err, cut.when)
		require.Contains(s.t, cut.allowed, state, cut.when)
	}
}

// TestPowerCutLeavesTheOldLakeOrTheNew cuts the power before each sync of each kind of write, and after its
// reply. Without -full it takes one write mode, and of the cuts before a reply every twentieth.
func TestPowerCutLeavesTheOldLakeOrTheNew(t *testing.T) {
	t.Parallel()
	for _, mode := range sized(diskModes[:1], diskModes) {
		s := serveWatched(t, "")
		cuts, syncs := s.cut("at the start", ""), 0
		for _, statement := range diskStatements {
			s.Rows(diskSetup(mode))
			old := s.state()
			var during []powerCut
			require.NoError(t, s.run(statement, func(call disk.Call) syscall.Errno {
				if call.Name != "sync" {
					return 0
				}
				if syncs++; (syncs+int(*seed))%sized(20, 1) == 0 {
					during = append(during, s.cut(statement+", before the sync of "+call.Path)...)
				}
				return 0
			}))
			after := s.cut(statement + ", after the reply")[:sized(1, 2)]
			changed := s.state()
			for i := range during {
				during[i].allowed = []string{old, changed}
			}
			for i := range after {
				after[i].allowed = []string{changed}
			}
			cuts = slices.Concat(cuts, during, after)
		}
		s.survive(cuts)
		t.Logf("%s: %d syncs, %d images", mode, syncs, len(cuts))
	}
}

// TestPowerCutNeedsEachKindOfSync shows that the simulation has teeth.
func TestPowerCutNeedsEachKindOfSync(t *testing.T) {
	t.Parallel()
	kinds := []string{`\.parquet`, `/data`, `catalog\.db-wal`, `\.puffin`, `\.avro`, `\.metadata\.json`, `/metadata`, `/t-\w+`, `/main`, `/lake`, `/new`}
	for _, ignored := range sized(kinds[:3], kinds) {
		s := serveWatched(t, ignored)
		s.Rows(diskSetup(diskModes[1]))
		image, acknowledged := s.power.Cut()[0], s.state()
		s.process.Kill()
		state, err := s.reboot(image)
		require.True(t, err != nil || state != acknowledged, "nothing was lost without the syncs of %s", ignored)
	}
}

// A directory can be there and yet not be stable: its maker has failed, was killed, or has not come to the sync.
func TestPowerCutKeepsWritesIntoADirectoryThatAnotherMade(t *testing.T) {
	t.Parallel()
	s := serveWatched(t, "")
	require.NoError(t, os.Mkdir(filepath.Join(s.warehouse, "main"), 0o777))
	s.Rows("CREATE TABLE t (id INT)")
	tables, err := filepath.Glob(filepath.Join(s.warehouse, "main", "t-*"))
	require.NoError(t, err)
	require.NoError(t, os.Mkdir(filepath.Join(tables[0], "data"), 0o777))
	s.Rows("INSERT INTO t VALUES (1)")
	s.survive(s.cut("after the reply", s.state()))
}
