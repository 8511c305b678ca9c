package external

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/duckdb"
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

// PartialObject is a Parquet object of which only the footer is sure to be in the cache.
type PartialObject struct {
	*object
	chunks *footer.Chunks
	// call is the SQL that reads it, among others, or "" if that has no column filename for its files.
	call string
}

// openParquetObject downloads an object's footer. If that cannot be understood there are no chunks, and DuckDB is to judge the file.
func (f *Files) openParquetObject(ctx context.Context, o *object) (PartialObject, error) {
	p := PartialObject{object: o}
	err := footer.Download(ctx, o.copy, o.Size, usualFooterBytes)
	if err == nil { // No path in the cache is used for two contents.
		p.chunks, _ = f.Layouts.Chunks(o.copy.Path(), func() (*footer.Footer, error) { return footer.Read(o.copy.Path()) })
	}
	return p, err
}

// Where returns a gated query for those of some rows that meet a condition, which has yet to pass the gate.
type Where func(ctx context.Context, rows, condition string) (string, error)

// FetchColumns downloads the columns of some objects that DuckDB's plan for a query names. Making the plan takes only the footers.
func (f *Files) FetchColumns(ctx context.Context, sql string, objects []PartialObject, where Where) error {
	if len(objects) == 0 {
		return nil
	}
	plan, err := f.Conn.Explain(ctx, sql, f.Params)
	scans := slices.DeleteFunc(plan.All(), func(o duckdb.PlanNode) bool { return !strings.Contains(o.Name, "PARQUET") })
	if err != nil || len(scans) == 0 {
		return err
	}
	words := scannedWords(scans)
	return parallel.Within(ctx, parallel.Requests, f.scannedObjects(ctx, objects, scans, where), func(ctx context.Context, _ int, p PartialObject) error {
		var ranges []storage.Range
		for _, r := range p.chunks.Ranges(footer.Reading{Last: math.MaxInt, Columns: namedColumns(p.chunks.Layout, words)}) {
			if r.Offset >= 0 && r.Offset < p.Size { // A damaged footer may say anything.
				ranges = append(ranges, storage.Range{Offset: r.Offset, Length: min(min(r.Length, p.Size)+chunkSlack, p.Size-r.Offset)})
			}
		}
		return p.copy.Fetch(ctx, ranges)
	})
}

// scannedWords returns the words in the projections and filters of some scans.
func scannedWords(scans []duckdb.PlanNode) map[string]bool {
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
func (f *Files) scannedObjects(ctx context.Context, objects []PartialObject, scans []duckdb.PlanNode, where Where) []PartialObject {
	call := objects[0].call
	conditions, filtered := scans[0].Info["File Filters"].(string)
	if !filtered || len(scans) > 1 || call == "" || slices.ContainsFunc(objects, func(p PartialObject) bool {
		return p.call != call || slices.ContainsFunc(p.chunks.Layout.Columns, func(c footer.Column) bool { return strings.EqualFold(c.Name, "filename") })
	}) {
		return objects
	}
	files, err := where(ctx, "SELECT *, filename FROM "+call, strings.ReplaceAll(conditions, ")(", ") AND ("))
	files = "SELECT DISTINCT filename FROM (" + files + "\n)"
	if err == nil {
		_, _, err = f.Conn.Describe(files) // Unlike a query that fails, this leaves the transaction usable.
	}
	if err != nil {
		return objects
	}
	rows, err := f.Conn.Strings(ctx, files, f.Params)
	if count, _ := scans[0].Info["Scanning Files"].(string); err != nil || !strings.HasPrefix(count, strconv.Itoa(len(rows))+"/") {
		return objects
	}
	passed := map[string]bool{}
	for _, row := range rows {
		passed[f.Conn.RestorePaths(row[0].String)] = true
	}
	return slices.DeleteFunc(slices.Clone(objects), func(p PartialObject) bool { return !passed[p.Location] })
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
