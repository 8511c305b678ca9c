package bind

import "slices"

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
		q.binding.Conn.SuspectWideRows()
	}
}

// MayBeWide reports whether a planned query could yield a chunk of wide rows. That includes any join,
// which can repeat the one long text of a table whose rows are short on average.
func (q *Query) MayBeWide() bool {
	t := q.Tree
	readsOneSource := len(t.Nodes) == 1 && len(t.Tables)+len(q.TableFunctions) <= 1 && len(q.Views) == 0
	return !readsOneSource || q.binding.Conn.SuspectsWideRows()
}
