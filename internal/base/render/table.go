package render

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/dustin/go-humanize"
	"github.com/rivo/uniseg"
)

// alignedRows is how many rows of a table decide the widths of its columns. The rest stream.
const alignedRows = 1000

// grid draws rows in a box, or as Markdown.
type grid struct {
	out      *bufio.Writer
	markdown bool
	widths   []int
	numeric  []bool
}

func newGrid(out *bufio.Writer, schema *arrow.Schema, rows [][]string) *grid {
	g := &grid{out: out, widths: make([]int, schema.NumFields())}
	for i, field := range schema.Fields() {
		g.numeric = append(g.numeric, IsNumber(field.Type))
		for _, cells := range rows {
			g.widths[i] = max(g.widths[i], uniseg.StringWidth(cells[i]), 1)
		}
	}
	return g
}

// heading returns a box's first two rows.
func heading(schema *arrow.Schema) [][]string {
	var kinds []string
	for _, field := range schema.Fields() {
		kinds = append(kinds, Cut(Printable(TypeName(field.Type)), 32))
	}
	return [][]string{header(schema, Printable), kinds}
}

// begin draws the heading, which is at the start of rows, and then the other rows.
func (g *grid) begin(rows [][]string) {
	if g.markdown {
		g.rows(rows[:1])
		g.rule("| ", "-", " | ", " |")
		g.rows(rows[1:])
		return
	}
	g.rule("┌─", "─", "─┬─", "─┐")
	g.rows(rows[:2])
	g.rule("├─", "─", "─┼─", "─┤")
	g.rows(rows[2:])
}

func (g *grid) end() {
	if !g.markdown {
		g.rule("└─", "─", "─┴─", "─┘")
	}
}

func (g *grid) rule(left, line, middle, right string) {
	parts := make([]string, len(g.widths))
	for i, width := range g.widths {
		parts[i] = strings.Repeat(line, width)
	}
	fmt.Fprintln(g.out, left+strings.Join(parts, middle)+right)
}

func (g *grid) rows(rows [][]string) {
	bar := "│"
	if g.markdown {
		bar = "|"
	}
	for _, cells := range rows {
		for i, cell := range cells {
			cells[i] = pad(cell, g.widths[i], g.numeric[i])
		}
		fmt.Fprintln(g.out, bar, strings.Join(cells, " "+bar+" "), bar)
	}
}

func writeTable(out *bufio.Writer, rows array.RecordReader, markdown bool) error {
	spell, held := Printable, heading(rows.Schema())
	if markdown {
		spell = func(text string) string { return strings.ReplaceAll(Printable(text), "|", `\|`) }
		held = [][]string{header(rows.Schema(), spell)}
	}
	var g *grid
	flush := func() error {
		if g != nil {
			g.rows(held)
		} else {
			g = newGrid(out, rows.Schema(), held)
			g.markdown = markdown
			g.begin(held)
		}
		held = nil
		return out.Flush()
	}
	for cells := range each(rows, func(column arrow.Array, row int) string { return spell(Text(column, row)) }) {
		if held = append(held, cells); len(held) > alignedRows {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	if err := rows.Err(); err != nil && g == nil && len(held) <= 2 {
		return err // An empty box would look like an answer.
	}
	err := flush()
	g.end()
	return err
}

// Fit draws a box for a screen: no wider than it, and of a long result only both ends. It returns what
// a caption should say of the result.
func Fit(to io.Writer, rows array.RecordReader, width, maxRows int) (caption string, err error) {
	schema := rows.Schema()
	if schema.NumFields() == 0 {
		return "", rows.Err()
	}
	first, last, total := ends(rows, maxRows-maxRows/2, maxRows/2)
	if err := rows.Err(); err != nil {
		return "", err
	}
	shown, lines := len(first)+len(last), heading(schema)
	caption = humanize.Comma(total) + " rows"
	if total == 1 {
		caption = "1 row"
	}
	if int64(shown) < total {
		first, caption = append(first, slices.Repeat([]string{"·"}, schema.NumFields())), fmt.Sprintf("%s (%d shown)", caption, shown)
	}
	for _, cells := range append(first, last...) {
		lines = append(lines, unfold(cells, total <= 3)...) // Such as a plan, or a table's definition.
	}
	out := bufio.NewWriter(to)
	g := newGrid(out, schema, lines)
	if kept := g.narrow(width); kept < schema.NumFields() {
		caption += fmt.Sprintf(", %d columns (%d shown)", schema.NumFields(), kept)
	}
	for row, cells := range lines {
		lines[row] = cells[:len(g.widths)]
		for i, width := range g.widths {
			cells[i] = Cut(cells[i], width)
		}
	}
	g.begin(lines)
	g.end()
	return caption, out.Flush()
}

// ends returns the first and last rows as text, and the total count. It formats only the rows that it may return.
func ends(rows array.RecordReader, atStart, atEnd int) (first, last [][]string, total int64) {
	for rows.Next() {
		batch := rows.RecordBatch()
		n, row := int(batch.NumRows()), 0
		for ; row < n && len(first) < atStart; row++ {
			first = append(first, cellsOf(batch, row, Text))
		}
		for row = max(row, n-atEnd); row < n; row++ {
			last = append(last, cellsOf(batch, row, Text))
		}
		last, total = last[max(len(last)-atEnd, 0):], total+int64(n)
	}
	return first, last, total
}

// unfold makes a row printable, on one line or on as many as its values have.
func unfold(cells []string, several bool) (lines [][]string) {
	for i, cell := range cells {
		parts := []string{Printable(cell)}
		if several {
			parts = printableLines(strings.TrimSuffix(cell, "\n"))
		}
		for n, part := range parts {
			if n == len(lines) {
				lines = append(lines, make([]string, len(cells)))
			}
			lines[n][i] = part
		}
	}
	return lines
}

// narrow drops the last columns and shortens the widest until the box fits, and returns how many remain.
// A number is never shortened, since it could be misread.
func (g *grid) narrow(screen int) int {
	const border, leastText = 3, 20
	needed := func(limit int) int {
		sum := 1
		for i, width := range g.widths {
			if !g.numeric[i] {
				width = min(width, limit)
			}
			sum += width + border
		}
		return sum
	}
	for g.widths = g.widths[:min(len(g.widths), screen)]; len(g.widths) > 1 && needed(leastText) > screen; {
		g.widths = g.widths[:len(g.widths)-1]
	}
	limit := screen
	for limit > 1 && needed(limit) > screen {
		limit--
	}
	for i, width := range g.widths {
		if !g.numeric[i] {
			g.widths[i] = min(width, limit)
		}
	}
	return len(g.widths)
}
