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
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/internal/maintain"
	"github.com/flightlake/flightlake/internal/pgsync"
	"github.com/flightlake/flightlake/scd"
)

var (
	// A block of SQL may be followed at once by the rows of its last statement.
	sqlBlocks = regexp.MustCompile("(?s)```sql\n(.*?)```(?:\n\n```result\n[^\n]*\n(.*?)```)?")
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
			client := laketest.Dial(t, laketest.Start(t, engine.Config{ExportPaths: []string{exports}}, flightsrv.Config{}).Address)
			for _, block := range sqlBlocks.FindAllStringSubmatch(string(text), -1) {
				if rows := client.Rows(strings.ReplaceAll(block[1], "/srv/out", exports)); block[2] != "" {
					require.Equal(t, regexp.MustCompile(` *\| *`).ReplaceAllString(block[2], "|"), strings.Join(append(rows, ""), "\n"), block[1])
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
		requireIn(name, "maintenance", "history", "import", "operations", "sync")
	}
	for field := range reflect.TypeFor[scd.Options]().Fields() {
		requireIn(field.Tag.Get("option"), "apply", "python")
	}
	for name := range laketest.Open(t, engine.Config{}).NewSession().Settings() {
		requireIn(name, "sql")
	}
}
