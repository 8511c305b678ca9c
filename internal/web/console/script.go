package console

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf16"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/client/complete"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// parserDB has no data. It is opened once for the process, since each key that is typed may need it.
var parserDB = sync.OnceValues(func() (*duckdb.DB, error) { return duckdb.Open(duckdb.Config{Threads: 1}) })

func connectParser() (*duckdb.Conn, error) {
	db, err := parserDB()
	if err != nil {
		return nil, err
	}
	return db.Connect()
}

// place is a range of a text in UTF-16 units, which is how a browser counts.
type place struct {
	Start int `json:"start"`
	End   int `json:"end"`
}

func units(text string) (n int) {
	for _, r := range text {
		n += utf16.RuneLen(r)
	}
	return n
}

// byteOffset is the inverse of units.
func byteOffset(text string, units int) int {
	for at, r := range text {
		if units <= 0 {
			return at
		}
		units -= utf16.RuneLen(r)
	}
	return len(text)
}

// placesOf converts spans that are in order.
func placesOf(text string, spans ...syntax.Span) (places []place) {
	from, before := 0, 0
	for _, span := range spans {
		start := before + units(text[from:span.Start])
		from, before = span.End, start+units(text[span.Start:span.End])
		places = append(places, place{start, before})
	}
	return places
}

// split returns where the statements of a text lie. What cannot be split stays in one span, which Parse will refuse.
func split(parser *duckdb.Conn, text string, onSpark bool) []syntax.Span {
	if len(text) > syntax.MaxBytes || strings.Contains(text, "\x00") {
		return []syntax.Span{{End: len(text)}}
	}
	spans, err := syntax.Split(parser, text, onSpark)
	if err == nil {
		return spans
	}
	if len(spans) == 0 {
		return []syntax.Span{{End: len(text)}}
	}
	spans[len(spans)-1].End = len(text) // Or a comment that is not closed would cut the WHERE off a DELETE.
	return spans
}

// underCursor picks the statement that the cursor is in. Between two, it picks the earlier, unless the cursor is on the
// later one's first line or in a comment above that.
func underCursor(text string, spans []syntax.Span, cursor int) syntax.Span {
	next := slices.IndexFunc(spans, func(span syntax.Span) bool { return cursor <= span.End })
	if next < 0 {
		return spans[len(spans)-1]
	}
	if next == 0 || cursor >= spans[next].Start {
		return spans[next]
	}
	lineStart := strings.LastIndex(text[:cursor], "\n") + 1
	line, _, _ := strings.Cut(text[lineStart:], "\n")
	if lineStart <= spans[next-1].End || strings.Trim(line, " \t;") == "" {
		return spans[next-1]
	}
	return spans[next]
}

const maxCompletedBytes, maxChoices, completionTime = 1 << 20, 200, 2 * time.Second

// completeWord is given the editor's text before and after the cursor.
func completeWord(in call, args struct{ Head, Tail string }) (any, error) {
	if len(args.Head)+len(args.Tail) > maxCompletedBytes {
		return nil, fault.Invalid.Errorf("words are completed only in a text of up to 1 MiB")
	}
	parser, err := connectParser()
	if err != nil {
		return nil, err
	}
	defer parser.Close()
	ctx, cancel := context.WithTimeout(in.Context(), completionTime)
	defer cancel()
	timed := in
	timed.Request = in.WithContext(ctx)
	completer := complete.Completer{Parser: parser, Ask: func(_ context.Context, sql string) (names [][]string) {
		answer, _ := ask(timed, sql) // A table that is not there has no columns to offer.
		for _, row := range answer.Rows {
			if row[0] != nil {
				names = append(names, []string{*row[0]})
			}
		}
		return names
	}}
	word, choices := completer.Word(in.Context(), args.Head, args.Tail)
	return map[string]any{"word": word, "choices": append([]string{}, choices[:min(len(choices), maxChoices)]...)}, nil
}
