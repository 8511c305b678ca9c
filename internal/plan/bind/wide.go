package bind

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/flightlake/flightlake/internal/parquet/regroup"
)

// longText is the length from which a statement may hold a wide value itself.
const longText = 16 << 10

// wideningFunctions can make a value much longer than their arguments are.
var wideningFunctions = []string{
	"repeat", "lpad", "rpad", "printf", "format", "bar", "bitstring", "replace", "regexp_replace",
	"range", "generate_series", "list_resize", "array_resize", "list_reduce", "array_reduce", "reduce",
	"string_agg", "group_concat", "listagg", "list", "array_agg", "bitstring_agg", "histogram", "histogram_exact",
	"json_group_array", "json_group_object",
}

// noteWidening tells the connection if the query could make wide rows out of narrow ones.
func (q *Query) noteWidening() {
	widens := func(name string) bool { return slices.Contains(wideningFunctions, name) }
	if len(q.SQL) > longText || slices.ContainsFunc(q.Tree.Functions, widens) || slices.Contains(q.Tree.Nodes, "RECURSIVE_CTE_NODE") {
		q.scope.Conn.SuspectWideRows()
	}
}

// MayBeWide reports whether a planned query could yield a chunk of wide rows. That includes any join,
// which can repeat the one long text of a table whose rows are short on average.
func (q *Query) MayBeWide() bool {
	t := q.Tree
	readsOneSource := len(t.Nodes) == 1 && len(t.Tables)+len(t.Calls) <= 1 && len(q.views) == 0
	return !readsOneSource || q.scope.Conn.SuspectsWideRows()
}

// suitToWidth tells the connection how wide the rows of some files are. For a statement that changes
// them, it also replaces each file whose row groups would not fit in memory by a copy with smaller
// ones. Another engine, or a server with more memory, may have written such a file.
func (s *Scope) suitToWidth(ctx context.Context, r reading, locals []local) error {
	mayCopy := r.target != nil && r.selection.isWhole(r.table) && !s.Explaining
	for i, file := range r.files {
		width := locals[i].layout.Width
		s.Conn.NoteRows(file.Rows, file.Rows*width.Row)
		if !mayCopy || s.Conn.CanScan(width.Chunk) {
			continue
		}
		path, err := s.regrouped(ctx, locals[i].path)
		if err != nil {
			return fmt.Errorf("file %s: %w", file.Path, err)
		}
		locals[i].path = path
	}
	return nil
}

// regrouped returns the path of a copy that lasts to the end of the statement.
func (s *Scope) regrouped(ctx context.Context, path string) (string, error) {
	if known, ok := s.copies[path]; ok {
		return known, nil
	}
	dir, err := os.MkdirTemp(s.Scratch, "regroup-")
	if err != nil {
		return "", err
	}
	s.Defer(func() { _ = os.RemoveAll(dir) }) // What stays goes with the scratch directory.
	copyPath := filepath.Join(dir, "copy.parquet")
	if err := regroup.Copy(ctx, path, copyPath, s.Conn.RowGroupBytes()); err != nil {
		return "", err
	}
	if s.copies == nil {
		s.copies = map[string]string{}
	}
	s.copies[path] = copyPath
	return copyPath, nil
}
