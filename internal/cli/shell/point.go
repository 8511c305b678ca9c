package shell

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/render"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

var errCancelled = fault.Cancelled.Errorf("the statement was cancelled")

type script struct{ name, sql string }

// locatedError is an error whose text includes the offending line of the script.
type locatedError struct {
	error
	text string
}

func (p locatedError) Error() string { return p.text }
func (p locatedError) Unwrap() error { return p.error }

// point adds to a statement's error where in the script it lies. If the error names nothing, and the
// script has several statements, that is the statement's start.
func (s *Shell) point(ctx context.Context, err error, in script, statement syntax.Span, several bool) error {
	sql := in.sql[statement.Start:statement.End]
	at, message, found := syntax.Locate(context.WithoutCancel(ctx), s.Parser, sql, err.Error())
	if !found && !several {
		return err
	}
	start, end := statement.Start+at.Start, statement.Start+at.End
	lineStart := strings.LastIndexByte(in.sql[:start], '\n') + 1
	line, _, _ := strings.Cut(in.sql[lineStart:], "\n")
	before, rest := line[:start-lineStart], strings.TrimRight(line[start-lineStart:], "\r")
	number := fmt.Sprint(strings.Count(in.sql[:start], "\n") + 1)
	if in.name != "" {
		message += fmt.Sprintf("\n%s:%s:%d", in.name, number, utf8.RuneCountInString(before)+1)
	}
	if syntax.MayHoldSecret(sql) && strings.Contains(line, "'") { // A script's errors end up in logs.
		return locatedError{err, message + "\n(in line " + number + ")"}
	}
	const context = 48
	if letters := []rune(before); len(letters) > context {
		before = "…" + string(letters[len(letters)-context:])
	}
	show := func(text string) string { return render.Printable(strings.ReplaceAll(text, "\t", "    ")) }
	marks := min(max(uniseg.StringWidth(show(rest[:min(end-start, len(rest))])), 1), context)
	return locatedError{err, fmt.Sprintf("%s\n %s | %s%s\n %s | %s%s", message, number, show(before), render.Cut(show(rest), context),
		strings.Repeat(" ", len(number)), strings.Repeat(" ", uniseg.StringWidth(show(before))), strings.Repeat("^", marks))}
}
