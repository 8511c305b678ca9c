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
	sizesHead  = "| Files | Size | Beside | Its size | Ratio | Target |\n|---|---|---|---|---|---|\n"
)

// publish puts results into the manual's table of races, and draws the whole table anew.
func publish(b *testing.B, results []result) {
	var fresh []string
	for _, r := range results {
		fresh = append(fresh, r.row())
	}
	if rows := publishRows(b, tableHead, fresh); rows != nil {
		require.NoError(b, os.WriteFile(chartFile, []byte(chart(b, rows)), 0o666))
	}
}

// publishSize puts a row into the manual's table of disk use. An atMost of zero is no target.
func publishSize(b *testing.B, what string, ours int64, other string, theirs int64, atMost float64) {
	ratio, verdict := float64(ours)/float64(theirs), ""
	if atMost > 0 {
		verdict = fmt.Sprint("at most ", atMost, outcome(ratio <= atMost))
	}
	mib := func(bytes int64) string { return figure(float64(bytes)/(1<<20)) + " MiB" }
	row := fmt.Sprintf("| %s | %s | %s | %s | %s | %s |", what, mib(ours), other, mib(theirs), figure(ratio), verdict)
	b.Log(row)
	publishRows(b, sizesHead, []string{row})
}

// publishRows updates the table with some head, and returns all its rows. Without -publish it returns nil.
func publishRows(b *testing.B, head string, fresh []string) []string {
	if !*publishing {
		return nil
	}
	require.False(b, *tiny, "figures from -tiny are not for publishing")
	page, err := os.ReadFile(manualPage)
	require.NoError(b, err)
	before, rows, after := cutTable(b, string(page), head)
	for _, row := range fresh {
		rows = withRow(rows, row)
	}
	require.NoError(b, os.WriteFile(manualPage, []byte(before+head+strings.Join(rows, "\n")+"\n"+after), 0o666))
	return rows
}

// withRow replaces the row of the same work and contender. A new contender goes after the work's others, and a new work last.
func withRow(rows []string, row string) []string {
	at, cells := len(rows), cellsOf(row)
	for i := range rows {
		old := cellsOf(rows[i])
		if old[0] != cells[0] {
			continue
		}
		if engineOf(old[2]) == engineOf(cells[2]) {
			return slices.Replace(rows, i, i+1, row)
		}
		at = i + 1
	}
	return slices.Insert(rows, at, row)
}

// engineOf leaves out the remark in a contender's name, as in "DataFusion (21 queries)".
func engineOf(name string) string {
	engine, _, _ := strings.Cut(name, " (")
	return engine
}

func cutTable(t testing.TB, page, head string) (before string, rows []string, after string) {
	before, after, found := strings.Cut(page, head)
	require.True(t, found, "%s has no table that starts with %s", manualPage, head)
	for strings.HasPrefix(after, "|") {
		rows = append(rows, "")
		rows[len(rows)-1], after, _ = strings.Cut(after, "\n")
	}
	return before, rows, after
}

func cellsOf(row string) []string { return strings.Split(strings.Trim(row, "| "), " | ") }

// chart has a bar for each row: how many times faster or slower flightlake is, on a logarithmic scale.
func chart(t testing.TB, rows []string) string {
	const width, line, top, even, perDecade = 1120, 18, 44, 650, 110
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
	_, rows, _ := cutTable(t, string(page), tableHead)
	if *publishing {
		require.NoError(t, os.WriteFile(chartFile, []byte(chart(t, rows)), 0o666))
	}
	drawn, err := os.ReadFile(chartFile)
	require.NoError(t, err)
	require.Equal(t, chart(t, rows), string(drawn))
}

func TestARowTellsALossPlainly(t *testing.T) {
	r := result{work: "w", other: "o", ours: []float64{3, 2, 9}, theirs: []float64{2, 2, 2}, target: target{atMost: 1.25}}
	require.Equal(t, "| w | 3.00 s | o | 2.00 s | 1.50 (1.00–4.50) | 3 | at most 1.25: **missed** |", r.row())
	r = result{work: "w", other: "o", ours: []float64{0.01}, theirs: []float64{0.25}, target: target{timesFaster: 20}}
	require.Equal(t, "| w | 10.0 ms | o | 250 ms | 25.0 times faster | 1 | 20 times faster: met |", r.row())
}

func TestARowReplacesOnlyItsOwn(t *testing.T) {
	rows := []string{"| a | 1 | x (2 queries) |", "| a | 1 | y |", "| b | 1 | x |"}
	for _, row := range []string{"| a | 2 | x |", "| a | 2 | z |", "| c | 2 | x |"} {
		rows = withRow(rows, row)
	}
	require.Equal(t, []string{"| a | 2 | x |", "| a | 1 | y |", "| a | 2 | z |", "| b | 1 | x |", "| c | 2 | x |"}, rows)
}

func TestTheGeometricMeanIsTakenRoundByRound(t *testing.T) {
	mean := geometricMean("w", target{}, []result{{ours: []float64{1, 2}, theirs: []float64{3, 1}}, {ours: []float64{4, 8}, theirs: []float64{27, 1}}})
	require.InDeltaSlice(t, []float64{2, 4, 9, 1}, slices.Concat(mean.ours, mean.theirs), 1e-9)
}
