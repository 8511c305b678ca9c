package tests

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/exec/maintain"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/internal/service/pgsync"
	"github.com/flightlake/flightlake/internal/sql/transform"
	"github.com/flightlake/flightlake/scd"
)

var (
	// A block of SQL may be followed at once by the rows of its last statement. A block marked as a flow is run too.
	sqlBlocks = regexp.MustCompile("(?s)```(sql|yaml flow)\n(.*?)```(?:\n\n```result\n[^\n]*\n(.*?)```)?")
	links     = regexp.MustCompile(`\]\(([^):#]+)(?:#[^)]*)?\)`)
	packages  = regexp.MustCompile("`((?:internal|cmd|tests)/[a-z/]+)`")
)

func TestTheManual(t *testing.T) {
	pages, err := filepath.Glob("../docs/*.md")
	require.NoError(t, err)
	for _, page := range append(pages, "../README.md") {
		t.Run(filepath.Base(page), func(t *testing.T) {
			text, err := os.ReadFile(page)
			require.NoError(t, err)
			exports := t.TempDir()
			config := engine.Config{ExportPaths: []string{exports}, AddressService: laketest.StartAddressServer(t).Service()}
			client := laketest.Dial(t, laketest.Start(t, config, flightsrv.Config{}).Address)
			for _, block := range sqlBlocks.FindAllStringSubmatch(string(text), -1) {
				sql := strings.ReplaceAll(block[2], "/srv/out", exports)
				if block[1] != "sql" {
					sql = "CALL run_flow(" + quote.Text(sql) + ")"
				}
				if rows := client.Rows(sql); block[3] != "" {
					require.Equal(t, regexp.MustCompile(` *\| *`).ReplaceAllString(block[3], "|"), strings.Join(append(rows, ""), "\n"), sql)
				}
			}
			for _, link := range links.FindAllStringSubmatch(string(text), -1) {
				_, err := os.Stat(filepath.Join(filepath.Dir(page), link[1]))
				require.NoError(t, err)
			}
			for _, path := range packages.FindAllStringSubmatch(string(text), -1) {
				_, err := os.Stat(filepath.Join("..", path[1]))
				require.NoError(t, err)
			}
		})
	}
}

func TestTheManualNamesEveryProcedureOptionAndSessionSetting(t *testing.T) {
	requireIn := func(name string, pages ...string) {
		var text []byte
		for _, page := range pages {
			content, err := os.ReadFile("../docs/" + page + ".md")
			require.NoError(t, err)
			text = append(text, content...)
		}
		require.True(t, regexp.MustCompile("(?i)(`|CALL )"+name+`\b`).Match(text), "%s is not in %v", name, pages)
	}
	for _, name := range append(maintain.Procedures(), pgsync.Procedures()...) {
		requireIn(name, "maintenance", "erasure", "history", "import", "operations", "sync")
	}
	for field := range reflect.TypeFor[scd.Options]().Fields() {
		requireIn(field.Tag.Get("option"), "apply", "python")
	}
	for _, name := range transform.Names() {
		_, options := transform.Parameters(name)
		for _, word := range append(options, name) {
			if word != "expression" {
				requireIn(word, "transforms")
			}
		}
	}
	for name := range laketest.Open(t, engine.Config{}).NewSession().Settings() {
		requireIn(name, "sql")
	}
}
