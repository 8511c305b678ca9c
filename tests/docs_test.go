package tests

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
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
	sqlBlocks  = regexp.MustCompile("(?s)```(sql|yaml flow)\n(.*?)```(?:\n\n```result\n[^\n]*\n(.*?)```)?")
	codeBlocks = regexp.MustCompile("(?s)```.*?```")
	links      = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	headings   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// An anchor keeps only these characters of its heading, as on GitHub.
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
	sourcePaths = regexp.MustCompile(`(?:^|[\s` + "`" + `])(?:\./)?((?:cache|cmd|engine|examples|flightsrv|flow|internal|packaging|s3io|scanplan|scd|tests|writer|\.ci)/[\w./-]*)`)
)

// manualPages returns the path and the text of every page.
func manualPages(t *testing.T) map[string]string {
	pages := map[string]string{}
	for _, pattern := range []string{"../*.md", "../docs/*.md"} {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			pages[path] = string(text)
		}
	}
	return pages
}

func anchorsOf(text string) (anchors []string) {
	for _, heading := range headings.FindAllStringSubmatch(codeBlocks.ReplaceAllString(text, ""), -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func TestTheManualLinksToPagesAndHeadingsThatExist(t *testing.T) {
	pages := manualPages(t)
	for page, text := range pages {
		for _, link := range links.FindAllStringSubmatch(codeBlocks.ReplaceAllString(text, ""), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchorsOf(pages[target]), anchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
}

func TestTheManualNamesSourcePathsThatExist(t *testing.T) {
	pages := manualPages(t)
	require.Regexp(t, sourcePaths, pages["../docs/architecture.md"])
	for page, text := range pages {
		for _, path := range sourcePaths.FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join("..", strings.TrimRight(path[1], "."))); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

func TestTheManual(t *testing.T) {
	for page, text := range manualPages(t) {
		t.Run(filepath.Base(page), func(t *testing.T) {
			exports := t.TempDir()
			config := engine.Config{ExportPaths: []string{exports}, AddressService: laketest.StartAddressServer(t).Service()}
			client := laketest.Dial(t, laketest.Start(t, config, flightsrv.Config{}).Address)
			for _, block := range sqlBlocks.FindAllStringSubmatch(text, -1) {
				sql := strings.ReplaceAll(block[2], "/srv/out", exports)
				if block[1] != "sql" {
					sql = "CALL run_flow(" + quote.Text(sql) + ")"
				}
				rows := client.Rows(sql)
				if block[3] != "" {
					require.Equal(t, regexp.MustCompile(` *\| *`).ReplaceAllString(block[3], "|"), strings.Join(append(rows, ""), "\n"), sql)
				}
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
