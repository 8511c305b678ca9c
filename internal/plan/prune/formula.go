package prune

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/scanplan"
)

// maxSamplesPerFile and maxSamples bound the rows on which a condition is tried. A file that would need more is kept.
const (
	maxSamplesPerFile = 100
	maxSamples        = 100_000
)

// byFormulas prunes by conditions that only DuckDB can evaluate, such as strftime(day, '%Y-%m') = '2024-02'.
//
// Each file gets a few sample rows, such that the condition cannot tell any real row of the file from all of them (see
// samples.go). If a pure condition is false or NULL for all the samples, it is so for all the rows. An error keeps the file.
func (r *refiner) byFormulas(ctx context.Context, b bind.Block) error {
	for table := range b.Tables {
		set := r.sets[b.Scan(table)]
		if !r.worthAQuery(set) {
			continue
		}
		// Plain comparisons have had their effect already.
		terms := slices.DeleteFunc(r.termsOn(b, table), func(t term) bool { return !t.Computes })
		for len(terms) > 0 && r.worthAQuery(set) {
			var together []term
			together, terms = splitByColumns(terms)
			if err := r.tryOnSamples(ctx, set, b.Tables[table].Alias, together); err != nil {
				return err
			}
		}
	}
	return nil
}

// splitByColumns returns the terms that can share the samples of the first, and the rest.
func splitByColumns(terms []term) (together, rest []term) {
	for _, t := range terms {
		if slices.EqualFunc(t.columns, terms[0].columns, func(a, b column) bool { return a.Field.ID == b.Field.ID && a.grain == b.grain }) {
			together = append(together, t)
		} else {
			rest = append(rest, t)
		}
	}
	return together, rest
}

func (r *refiner) tryOnSamples(ctx context.Context, set *FileSet, alias string, terms []term) error {
	columns := terms[0].columns
	truncates := slices.ContainsFunc(terms, func(t term) bool { return slices.Contains(t.Functions, "date_trunc") })
	rows, byFile := sampleRows(set, columns, sampler{inUTC: r.InUTC(), truncates: truncates})
	if len(rows) == 0 {
		return nil
	}
	items := []string{"unnest(range(" + strconv.Itoa(len(rows)) + ")) AS " + sampleColumn}
	for i, c := range columns {
		values := make([]json.RawMessage, len(rows))
		for j, row := range rows {
			values[j] = json.RawMessage(row[i])
		}
		list, err := json.Marshal(values) // DuckDB takes far longer to parse VALUES.
		if err != nil {
			return err
		}
		value := fmt.Sprintf(`unnest(from_json(%s, '["VARCHAR"]'))`, quote.Text(string(list)))
		items = append(items, types.Cast(value, types.Of(c.Field.Type))+" AS "+quote.Name(c.Field.Name))
	}
	terms = r.pure(ctx, terms)
	sql := fmt.Sprintf("SELECT %s FROM (SELECT %s) AS %s WHERE TRY((%s) IS TRUE) IS NOT FALSE",
		sampleColumn, strings.Join(items, ", "), quote.Name(alias), conjunction(terms))
	if len(terms) == 0 || !r.binds(sql) {
		return nil
	}
	passed, err := r.Conn.Strings(ctx, sql, r.Params)
	if err != nil {
		return err
	}
	passes := make([]bool, len(rows))
	for _, row := range passed {
		number, _ := strconv.Atoi(row[0].String) // It is from range.
		passes[number] = true
	}
	set.keep(func(i int) bool {
		return byFile[i] == nil || slices.ContainsFunc(byFile[i], func(row int) bool { return passes[row] })
	})
	return nil
}

const sampleColumn = `"` + types.Hidden + `sample"`

// sampleRows returns distinct rows of JSON values, and for each file the numbers of its own, or nil if it has no samples.
func sampleRows(set *FileSet, columns []column, s sampler) (rows [][]string, byFile [][]int) {
	summaries := make([][]scanplan.Summary, len(columns))
	for i, c := range columns {
		summaries[i] = set.Source.Summarize(set.Files, c.Field)
	}
	numbers := map[string]int{}
	byFile = make([][]int, len(set.Files))
	for file := 0; file < len(byFile) && len(rows) < maxSamples; file++ {
		own := [][]string{nil}
		for i, c := range columns {
			own = product(own, s.samples(c, summaries[i][file]))
		}
		for _, row := range own {
			key := strings.Join(row, ",")
			if _, seen := numbers[key]; !seen {
				numbers[key], rows = len(rows), append(rows, row)
			}
			byFile[file] = append(byFile[file], numbers[key])
		}
	}
	return rows, byFile
}

// product extends each row by each value. It returns nil if that makes too many.
func product(rows [][]string, values []string) (longer [][]string) {
	if len(rows)*len(values) > maxSamplesPerFile {
		return nil
	}
	for _, row := range rows {
		for _, value := range values {
			longer = append(longer, append(slices.Clip(row), value))
		}
	}
	return longer
}
