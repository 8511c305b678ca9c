package tests

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/laketest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// configuration is a way of storing and reading tables that must not change any answer.
type configuration struct {
	name string
	// properties take the place of $MODE in a script.
	properties string
	setup      string
	// s3 puts the warehouse there, and has every query download just the columns that it needs.
	s3 bool
	// heat is the chance that a table is warmed before a statement.
	heat float64
}

const mergeOnRead = "'write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read', 'write.merge.mode' = 'merge-on-read'"

var configurations = []configuration{
	{name: "default", properties: "'format-version' = '2'"},
	{name: "pruning-off", properties: "'format-version' = '2'", setup: "SET file_pruning = false"},
	{name: "s3", properties: "'format-version' = '2'", s3: true},
	{name: "version-3", properties: "'format-version' = '3'"},
	{name: "position-deletes", properties: "'format-version' = '2', " + mergeOnRead},
	{name: "deletion-vectors", properties: "'format-version' = '3', " + mergeOnRead},
}

// hotConfigurations leave nothing to the hot cache's own judgement. With half, a table's newer files are often cold.
var hotConfigurations = []configuration{
	{name: "all-hot", properties: "'format-version' = '3', " + mergeOnRead, heat: 1},
	{name: "half-hot", properties: "'format-version' = '2', " + mergeOnRead, heat: 0.4},
}

// TestScripts runs the files in scripts/ through a Flight SQL connection. Each block is a command,
// its statements, a line of dashes and the expected output:
//
//	sql [as=NAME]   run in the named session; a statement ends with ";" at the end of a line
//	layout          the same, for output that depends on the files; checked by default and on S3
//	… disk          for what only a local warehouse can do; not run on S3
//	restart         stop the server and start it again
//
// With -full, as in CI, they run in every configuration. After a change, write the output anew
// with -run Scripts/default -rewrite, and read the diff.
func TestScripts(t *testing.T) {
	scripts, err := filepath.Glob("scripts/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, scripts)
	for _, config := range sized(configurations[:1], slices.Concat(configurations, hotConfigurations)) {
		for _, path := range scripts {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			if config.properties != configurations[0].properties && !strings.Contains(string(text), "$MODE") {
				continue
			}
			t.Run(config.name+"/"+filepath.Base(path), func(t *testing.T) {
				t.Parallel()
				s := &script{t: t, config: config, root: t.TempDir(), random: rand.New(rand.NewPCG(*seed, 0))}
				if config.s3 {
					s.store = laketest.StartS3(t, 0)
				}
				s.start()
				datadriven.RunTest(t, path, s.run)
			})
		}
	}
}

type script struct {
	t        *testing.T
	config   configuration
	root     string
	random   *rand.Rand
	store    *laketest.S3
	server   *laketest.Server
	sessions map[string]*laketest.Client
}

func (s *script) start() {
	allowed := filepath.Join(s.root, "allowed")
	exports := filepath.Join(allowed, "out")
	require.NoError(s.t, os.MkdirAll(exports, 0o777))
	require.NoError(s.t, os.WriteFile(filepath.Join(allowed, "people.csv"), []byte("id,name\n1,Ada\n2,Bo\n"), 0o666))
	config := engine.Config{Warehouse: filepath.Join(s.root, "warehouse")}
	if s.store != nil {
		config = s.store.Config(filepath.Join(s.root, "warehouse"))
		config.FileCache, config.RangedReadThreshold = &cache.Limits{}, 1
	}
	config.AllowPaths, config.ExportPaths = []string{allowed}, []string{exports}
	s.server = laketest.Start(s.t, config, flightsrv.Config{})
	s.sessions = map[string]*laketest.Client{}
}

func (s *script) session(name string) *laketest.Client {
	if s.sessions[name] == nil {
		s.sessions[name] = laketest.Dial(s.t, s.server.Address)
		if s.config.setup != "" {
			s.sessions[name].Rows(s.config.setup)
		}
	}
	return s.sessions[name]
}

var uniqueNames = regexp.MustCompile(`-[0-9a-f]{16}/metadata/(\d+)-[0-9a-f-]{36}`)

func (s *script) run(t *testing.T, d *datadriven.TestData) string {
	if d.Cmd == "restart" {
		s.server.Stop()
		s.start()
		return ""
	}
	require.Contains(t, []string{"sql", "layout"}, d.Cmd)
	if d.HasArg("disk") && s.store != nil {
		return d.Expected
	}
	var name string
	d.MaybeScanArgs(t, "as", &name)
	var out strings.Builder
	input := strings.NewReplacer("$MODE", s.config.properties, "$ROOT", s.root).Replace(d.Input)
	for statement := range strings.SplitSeq(strings.TrimSuffix(input, ";"), ";\n") {
		s.warm()
		out.WriteString(runStatement(t.Context(), s.session(name), statement))
	}
	if d.Cmd == "layout" && s.config.name != "default" && s.store == nil {
		return d.Expected
	}
	return uniqueNames.ReplaceAllString(strings.NewReplacer(s.root, "$ROOT", "s3://"+laketest.Bucket, "file://$ROOT").Replace(out.String()), "-…/metadata/$1-…")
}

func (s *script) warm() {
	if s.config.heat == 0 {
		return
	}
	session := s.server.Engine.NewSession()
	defer session.Close()
	tables, err := session.Tables(s.t.Context())
	require.NoError(s.t, err)
	for _, table := range tables {
		if !table.View && s.random.Float64() < s.config.heat {
			_, err := session.Exec(s.t.Context(), "CALL warm_table(?)", quote.Name(table.Schema)+"."+quote.Name(table.Name))
			require.NoError(s.t, err)
		}
	}
}

func runStatement(ctx context.Context, client *laketest.Client, statement string) string {
	rows, err := client.Query(ctx, statement)
	var header []string
	if err == nil {
		for _, field := range rows.Schema().Fields() {
			header = append(header, field.Name)
		}
	}
	lines, err := laketest.Lines(rows, err)
	var failure interface{ GRPCStatus() *status.Status }
	switch {
	case errors.As(err, &failure):
		message, _, _ := strings.Cut(failure.GRPCStatus().Message(), "\n")
		return fmt.Sprintf("%s: %s\n", failure.GRPCStatus().Code(), namedSnapshots.ReplaceAllString(message, "${1}ID"))
	case err != nil:
		return err.Error() + "\n"
	case header == nil:
		return ""
	case strings.HasPrefix(statement, "CALL"):
		return reportSummary(header, strings.Split(lines[0], "|"))
	case header[0] == "rows_inserted":
		counts := strings.Split(lines[0], "|")
		return fmt.Sprintf("inserted %s, updated %s, deleted %s%s\n", counts[0], counts[1], counts[2], map[string]string{"NULL": ", no snapshot"}[counts[3]])
	case header[0] == "table_name" && header[1] == "snapshot_id":
		return scanSummary(lines)
	}
	return "[" + strings.Join(header, "|") + "]\n" + strings.Join(append(lines, ""), "\n")
}

// scanSummary leaves out of EXPLAIN SCAN the ids and sizes, which differ from run to run.
func scanSummary(lines []string) string {
	var out strings.Builder
	for _, line := range lines {
		v := strings.Split(line, "|")
		fmt.Fprintf(&out, "%s: %s of %s files, %s of %s manifests, %s\n", v[0], v[6], v[5], v[4], v[3], v[2])
	}
	return out.String()
}

var (
	snapshotIDs    = regexp.MustCompile(`\d{12,}`)
	namedSnapshots = regexp.MustCompile(`(snapshot |VERSION => )\d{12,}`)
)

// reportSummary leaves the same out of a procedure's report.
func reportSummary(header, values []string) string {
	var parts []string
	for i, name := range header {
		if !strings.HasPrefix(name, "bytes_") {
			parts = append(parts, name+" "+snapshotIDs.ReplaceAllString(values[i], "ID"))
		}
	}
	return strings.Join(parts, ", ") + "\n"
}
