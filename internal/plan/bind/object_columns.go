package bind

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/parquet/footer"
	"github.com/flightlake/flightlake/internal/storage"
)

const (
	// usualFooterBytes are fetched from the end of an object, which for most files saves a second request.
	usualFooterBytes = 64 << 10
	// chunkSlack follows each column chunk. Old versions of parquet-mr left a page's header out of the chunk's length.
	chunkSlack = 100
)

var nameWord = regexp.MustCompile(`[\pL\pN]+`)

// partialObject is a Parquet object of which only the footer is sure to be in the cache.
type partialObject struct {
	*object
	chunks *footer.Chunks
	// call is the SQL that reads it, among others, or "" if that has no column filename for its files.
	call string
}

// openParquetObject downloads an object's footer. If that cannot be understood there are no chunks, and DuckDB is to judge the file.
func (s *Scope) openParquetObject(ctx context.Context, o *object) (partialObject, error) {
	p, guess := partialObject{object: o}, min(usualFooterBytes, o.Size)
	if err := o.copy.Fetch(ctx, []storage.Range{{Offset: o.Size - guess, Length: guess}}); err != nil {
		return p, err
	}
	exact, err := footer.Locate(o.copy.Path(), o.Size)
	if err == nil {
		err = o.copy.Fetch(ctx, []storage.Range{exact})
	}
	if err == nil { // No path in the cache is used for two contents.
		p.chunks, _ = s.Layouts.Chunks(o.copy.Path(), func() (*footer.Footer, error) { return footer.Read(o.copy.Path()) })
	}
	return p, err
}

// fetchObjectColumns downloads the columns that the query's scans of Parquet files name in DuckDB's plan.
// Making the plan takes only the footers.
func (q *Query) fetchObjectColumns(ctx context.Context) error {
	if len(q.partial) == 0 || q.scope.Explaining {
		return nil
	}
	plan, _, err := q.scope.explain(ctx, q.SQL)
	if err != nil {
		return err
	}
	scans := operator{Children: plan}.parquetScans()
	if len(scans) == 0 {
		return nil
	}
	words := scannedWords(scans)
	return parallel.Within(ctx, parallel.Requests, q.scannedObjects(ctx, scans), func(ctx context.Context, _ int, p partialObject) error {
		var ranges []storage.Range
		for _, r := range p.chunks.Ranges(footer.Reading{Last: math.MaxInt, Columns: namedColumns(p.chunks.Layout, words)}) {
			if r.Offset >= 0 && r.Offset < p.Size { // A damaged footer may say anything.
				ranges = append(ranges, storage.Range{Offset: r.Offset, Length: min(min(r.Length, p.Size)+chunkSlack, p.Size-r.Offset)})
			}
		}
		return p.copy.Fetch(ctx, ranges)
	})
}

func (o operator) parquetScans() (scans []operator) {
	if strings.Contains(o.Name, "PARQUET") {
		return []operator{o}
	}
	for _, child := range o.Children {
		scans = append(scans, child.parquetScans()...)
	}
	return scans
}

// scannedWords returns the words in the projections and filters of some scans.
func scannedWords(scans []operator) map[string]bool {
	words := map[string]bool{}
	for _, scan := range scans {
		for key, value := range scan.Info {
			if strings.Contains(key, "Projection") || strings.Contains(key, "Filter") {
				for _, word := range wordsOf(fmt.Sprint(value)) {
					words[word] = true
				}
			}
		}
	}
	return words
}

// scannedObjects leaves out the objects that a query's only scan will skip for their hive partitions or their names. The plan has
// just the conditions, as (a)(b), and how many files pass them. So they go through the gate and run again. On any doubt, all objects stay.
func (q *Query) scannedObjects(ctx context.Context, scans []operator) []partialObject {
	s, call := q.scope, q.partial[0].call
	conditions, filtered := scans[0].Info["File Filters"].(string)
	if !filtered || len(scans) > 1 || call == "" || slices.ContainsFunc(q.partial, func(p partialObject) bool {
		return p.call != call || slices.ContainsFunc(p.chunks.Layout.Columns, func(c footer.Column) bool { return strings.EqualFold(c.Name, "filename") })
	}) {
		return q.partial
	}
	files, err := s.Bind(ctx, "SELECT DISTINCT filename FROM "+s.Define("SELECT *, filename FROM "+call)+" WHERE "+strings.ReplaceAll(conditions, ")(", ") AND ("))
	if err == nil {
		_, _, err = s.Conn.Describe(files.SQL) // Unlike a query that fails, this leaves the transaction usable.
	}
	if err != nil {
		return q.partial
	}
	rows, err := s.Conn.Strings(ctx, files.SQL, s.Params)
	if count, _ := scans[0].Info["Scanning Files"].(string); err != nil || !strings.HasPrefix(count, strconv.Itoa(len(rows))+"/") {
		return q.partial
	}
	passed := map[string]bool{}
	for _, row := range rows {
		passed[s.Conn.RestorePaths(row[0].String)] = true
	}
	return slices.DeleteFunc(slices.Clone(q.partial), func(p partialObject) bool { return !passed[p.Location] })
}

// namedColumns returns the columns all of whose words are among some. Going by words can only take too many,
// however the plan quotes a name, and whatever suffix DuckDB gives to one that is repeated.
func namedColumns(layout *footer.Layout, words map[string]bool) (columns []int) {
	for i, column := range layout.Columns {
		if !slices.ContainsFunc(wordsOf(column.Name), func(word string) bool { return !words[word] }) {
			columns = append(columns, i)
		}
	}
	return columns
}

func wordsOf(text string) []string { return nameWord.FindAllString(strings.ToLower(text), -1) }
