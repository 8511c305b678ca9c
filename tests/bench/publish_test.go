package bench

import (
	"flag"
	"fmt"
	"html"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var publishing = flag.Bool("publish", false, "write the races with peers into docs/performance.md and its chart")

const (
	manualPage = "../../docs/performance.md"
	chartFile  = "../../docs/performance.svg"
	tableHead  = "| Work | flightlake | Other | Its time | Ratio | Pairs | Target |\n|---|---|---|---|---|---|---|\n"
)

// publish replaces a work's rows in the manual's table, and draws the whole table anew.
func publish(b *testing.B, results []result) {
	if !*publishing {
		return
	}
	page, err := os.ReadFile(manualPage)
	require.NoError(b, err)
	before, rows, after := cutTable(b, string(page))
	var fresh []string
	for _, r := range results {
		fresh = append(fresh, r.row())
	}
	sameWork := func(row string) bool { return cellsOf(row)[0] == results[0].work }
	at := slices.IndexFunc(rows, sameWork)
	rows = slices.DeleteFunc(rows, sameWork)
	if at < 0 {
		at = len(rows)
	}
	rows = slices.Insert(rows, at, fresh...)
	require.NoError(b, os.WriteFile(manualPage, []byte(before+tableHead+strings.Join(rows, "\n")+"\n"+after), 0o666))
	require.NoError(b, os.WriteFile(chartFile, []byte(chart(b, rows)), 0o666))
}

func cutTable(t testing.TB, page string) (before string, rows []string, after string) {
	before, after, found := strings.Cut(page, tableHead)
	require.True(t, found, "%s has no table of races", manualPage)
	for strings.HasPrefix(after, "|") {
		rows = append(rows, "")
		rows[len(rows)-1], after, _ = strings.Cut(after, "\n")
	}
	return before, rows, after
}

func cellsOf(row string) []string { return strings.Split(strings.Trim(row, "| "), " | ") }

// chart has a bar for each row: how many times faster or slower flightlake is, on a logarithmic scale.
func chart(t testing.TB, rows []string) string {
	const width, line, top, even, perDecade = 900, 18, 44, 470, 110
	var body strings.Builder
	y, work := top, ""
	for _, row := range rows {
		cells := cellsOf(row)
		speedup, err := strconv.ParseFloat(strings.Fields(cells[4])[0], 64)
		require.NoError(t, err)
		if !strings.Contains(cells[4], fasterUnit) {
			speedup = 1 / speedup
		}
		if cells[0] != work {
			work, y = cells[0], y+line/2
			fmt.Fprintf(&body, "<text x=\"8\" y=\"%d\" font-weight=\"bold\">%s</text>\n", y+12, html.EscapeString(strings.ReplaceAll(work, "`", "")))
		}
		length, color, label := perDecade*math.Log10(speedup), "#1a7f64", figure(speedup)+"× faster"
		if speedup < 1 {
			color, label = "#c2410c", figure(1/speedup)+"× slower"
		}
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>", even-perDecade, y+12, html.EscapeString(cells[2]))
		fmt.Fprintf(&body, "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"14\" fill=\"%s\"/>", even+min(length, 0), y+1, max(math.Abs(length), 1), color)
		fmt.Fprintf(&body, "<text x=\"%.1f\" y=\"%d\">%s</text>\n", even+max(length, 0)+5, y+12, label)
		y += line
	}
	var grid strings.Builder
	for decade := range 4 {
		fmt.Fprintf(&grid, "<path d=\"M%d %dV%d\" stroke=\"#ddd\"/><text x=\"%[1]d\" y=\"%[4]d\" text-anchor=\"middle\">%[5]v×</text>\n", even+decade*perDecade, top, y, top-4, math.Pow10(decade))
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/><text x="8" y="20" font-size="15">flightlake beside each peer, by the median of paired runs</text>
%s%s</svg>
`, width, y+line, &grid, &body)
}

func TestTheChartShowsTheTable(t *testing.T) {
	page, err := os.ReadFile(manualPage)
	require.NoError(t, err)
	drawn, err := os.ReadFile(chartFile)
	require.NoError(t, err)
	_, rows, _ := cutTable(t, string(page))
	require.Equal(t, chart(t, rows), string(drawn))
}

func TestARowTellsALossPlainly(t *testing.T) {
	r := result{work: "w", other: "o", ours: []float64{3, 2, 9}, theirs: []float64{2, 2, 2}, target: target{atMost: 1.25}}
	require.Equal(t, "| w | 3.00 s | o | 2.00 s | 1.50 (1.00–4.50) | 3 | at most 1.25: **missed** |", r.row())
	r = result{work: "w", other: "o", ours: []float64{0.01}, theirs: []float64{0.25}, target: target{timesFaster: 20}}
	require.Equal(t, "| w | 10.0 ms | o | 250 ms | 25.0 times faster | 1 | 20 times faster: met |", r.row())
}
