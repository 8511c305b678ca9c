package syntax

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/fault"
)

// Tree is what the gate and the binder need to know of DuckDB's syntax tree for a query.
type Tree struct {
	// Nodes are the types of the query nodes, such as SELECT_NODE.
	Nodes []string
	// Functions are the names of the scalar, aggregate and window functions, in lower case.
	Functions []string
	// Tables are the references to anything but CTEs, in the order of the text.
	Tables []TableRef
	// Calls are the table functions.
	Calls []Call
	// Qualified are the column references of three parts or more.
	Qualified []ColumnRef
	// Filtered reports whether the query has a condition anywhere.
	Filtered bool
	// Collated reports whether it names a collation.
	Collated bool
	// Tries reports whether it has TRY_CAST or TRY.
	Tries bool
	// Windowed reports whether it has a window function.
	Windowed bool
	// Personal reports whether it asks for the current user or schema.
	Personal bool
	// Starred reports whether it has a star or COLUMNS, and so follows its tables' columns.
	Starred bool
	// Sources are the names by which the outermost query knows the items of its FROM clause.
	Sources []string
	// Bare reports whether that clause is just one table, series or input(), and so the same on every reading.
	Bare bool
	// Counting is set if the query only counts rows.
	Counting *Counting
}

// TableRef is a table's name in a query. The span is that of the name alone.
type TableRef struct {
	Name       Name
	Start, End int
	Aliased    bool
	// Literal says that the name is a string, as in FROM 'file.csv'.
	Literal bool
	// From is the same number for the references in one FROM clause.
	From int
	// At is set for time travel.
	At *At
}

// At is the clause AT (VERSION => …) or AT (TIMESTAMP => …). The walk does not enter its value, which
// must be bound as a query of its own.
type At struct {
	Start, End int
	IsVersion  bool
	Value      string
}

// Call is a table function in a query. End is zero if the call could not be found in the text.
type Call struct {
	Name       string
	Start, End int
	Aliased    bool
	Arguments  []Option
	// Paths is the first argument, if that is a string or a list of strings.
	Paths []string
}

// ColumnRef is a dotted reference to a column, with the offset of each part.
type ColumnRef struct {
	Name   Name
	Starts []int
}

type node = map[string]any

// ParseQuery has DuckDB parse a query, without binding it.
func ParseQuery(ctx context.Context, conn *duckdb.Conn, sql string) (*Tree, error) {
	tokens, err := conn.Tokenize(sql)
	if err == nil {
		err = checkDepth(tokens)
	}
	if err != nil {
		return nil, err
	}
	if isRowOfLiterals(tokens) { // As a one-row INSERT has it, and not worth a statement's parsing and running.
		return &Tree{Nodes: []string{"SELECT_NODE"}, Sources: []string{"unnamed_subquery"}}, nil
	}
	root, err := serialize(ctx, conn, sql)
	if err != nil {
		return nil, err
	}
	w := walker{tree: &Tree{}, text: parser{&source{conn: conn, sql: sql}, tokens}}
	w.walk(root, nil, 0)
	w.locateRest()
	w.tree.Collated = slices.ContainsFunc(tokens, func(t duckdb.Token) bool { return is(t, "COLLATE") })
	w.tree.Tries = slices.ContainsFunc(tokens, func(t duckdb.Token) bool { return is(t, "TRY_CAST", "TRY") })
	w.tree.Personal = slices.ContainsFunc(tokens, func(t duckdb.Token) bool { return is(t, "current_user", "session_user", "current_schema") })
	statement, _ := root.(node)
	w.sources(child(child(statement, "node"), "from_table"))
	w.tree.Counting = w.counting(child(statement, "node"))
	slices.SortFunc(w.tree.Tables, func(a, b TableRef) int { return a.Start - b.Start })
	return w.tree, w.text.err
}

// isRowOfLiterals reports whether a query is a SELECT that has no name in it, nor any clause.
func isRowOfLiterals(tokens []duckdb.Token) bool {
	return len(tokens) > 1 && is(tokens[0], "SELECT") && !slices.ContainsFunc(tokens[1:], func(t duckdb.Token) bool {
		return t.Kind != duckdb.Number && t.Text[0] != '\'' && !is(t, "(", ")", ",", "-", "NULL", "TRUE", "FALSE")
	})
}

func serialize(ctx context.Context, conn *duckdb.Conn, sql string) (any, error) {
	text, err := conn.Text(sql)
	if err != nil {
		return nil, err
	}
	rows, err := conn.Varchars(ctx, "SELECT json_serialize_sql($1, skip_null := true, skip_empty := true)::VARCHAR", duckdb.Params{"1": text})
	if err != nil {
		return nil, err
	}
	var result struct {
		Statements []any
		Type       string `json:"error_type"`
		Message    string `json:"error_message"`
	}
	switch err := json.Unmarshal([]byte(rows[0][0].String), &result); {
	case err != nil:
		return nil, fault.Exhausted.Errorf("the statement nests too deeply: %w", err)
	case strings.HasPrefix(result.Message, "Only SELECT statements"):
		return nil, ErrOpenPivot
	case strings.HasPrefix(result.Message, "Max expression depth"):
		return nil, errTooDeep
	case result.Message != "":
		return nil, fault.Invalid.Errorf("%s", result.Message)
	case len(result.Statements) != 1:
		return nil, fault.Invalid.Errorf("expected exactly one query")
	}
	return result.Statements[0], nil
}

// walker visits every value in the tree, so that a kind of node it has never heard of cannot hide
// a table or a function.
type walker struct {
	tree      *Tree
	text      parser
	selects   int
	unlocated []TableRef
}

func (w *walker) walk(value any, ctes []string, from int) {
	if items, ok := value.([]any); ok {
		for _, item := range items {
			w.walk(item, ctes, from)
		}
	}
	n, ok := value.(node)
	if !ok {
		return
	}
	kind, class := str(n["type"]), str(n["class"])
	ctes = slices.Clip(ctes)
	for _, entry := range list(child(n, "cte_map")["map"]) {
		cte, _ := entry.(node)
		w.walk(cte["value"], ctes, from)
		ctes = append(ctes, foldASCII(str(cte["key"])))
	}
	switch {
	case class != "":
		w.expression(n, class)
	case strings.HasSuffix(kind, "_NODE"):
		w.tree.Nodes = append(w.tree.Nodes, kind)
		w.selects++
		from = w.selects
	case kind == "BASE_TABLE":
		w.table(n, ctes, from)
	case kind == "TABLE_FUNCTION":
		if w.tableInBrackets(n, from) {
			return
		}
		w.call(n)
	case kind == "SHOW_REF" && n["query"] == nil:
		w.text.unsupported("SHOW cannot be part of a query")
	}
	for key, part := range n {
		switch key {
		case "cte_map", "at_clause":
			continue
		case "where_clause", "having", "qualify", "condition":
			w.tree.Filtered = true
		}
		if kind == "RECURSIVE_CTE_NODE" && key != "left" {
			w.walk(part, append(slices.Clip(ctes), foldASCII(str(n["cte_name"]))), from)
		} else {
			w.walk(part, ctes, from)
		}
	}
}

func (w *walker) expression(n node, class string) {
	if name := str(n["function_name"]); name != "" {
		w.tree.Functions = append(w.tree.Functions, strings.ToLower(name))
	}
	w.tree.Windowed = w.tree.Windowed || class == "WINDOW"
	w.tree.Starred = w.tree.Starred || class == "STAR"
	if name := strs(n["column_names"]); class == "COLUMN_REF" && len(name) > 2 {
		if at := w.at(n); at != nil && len(at.tokens) >= 2*len(name)-1 {
			ref := ColumnRef{Name: name}
			for i := range name {
				ref.Starts = append(ref.Starts, at.tokens[2*i].Start)
			}
			if _, _, ok := span(at.tokens, name); ok {
				w.tree.Qualified = append(w.tree.Qualified, ref)
			}
		}
	}
}

func (w *walker) table(n node, ctes []string, from int) {
	name := Name(strs(child(n, "qualified_name")["path"]))
	if len(name) == 0 {
		w.text.fail(fault.Invalid.Errorf("a table needs a name"))
		return
	}
	if (len(name) == 1 || len(name) == 2 && foldASCII(name[0]) == "recurring") && slices.Contains(ctes, foldASCII(name[len(name)-1])) {
		if n["at_clause"] != nil {
			w.text.fail(fault.Invalid.Errorf("AT needs a table, and %s is defined by WITH", name))
		}
		return
	}
	ref := TableRef{Name: name, Aliased: str(n["alias"]) != "", From: from}
	at := w.at(n)
	if n["at_clause"] != nil {
		ref.At = w.atClause(at)
	}
	if at == nil {
		w.unlocated = append(w.unlocated, ref)
		return
	}
	if len(at.tokens) > 2 && is(at.tokens[1], ":") { // FROM alias: name
		at.take(2)
	}
	if !w.locate(ref, at.tokens) {
		w.text.unsupported("cannot read the table name %s; write it in double quotes", name)
	}
}

// tableInBrackets takes sync.status() and its kin for the tables that they are.
func (w *walker) tableInBrackets(n node, from int) bool {
	at := w.at(n)
	if at == nil || len(at.tokens) < 5 || !at.at("sync .") || !is(at.tokens[3], "(") || !is(at.tokens[4], ")") || n["sample"] != nil {
		return false
	}
	name := Name{"sync", str(child(n, "function")["function_name"])}
	w.tree.Tables = append(w.tree.Tables, TableRef{Name: name, Aliased: str(n["alias"]) != "", From: from, Start: at.tokens[0].Start, End: at.tokens[4].End()})
	return true
}

// atClause finds the clause among the tokens that start with a table's name.
func (w *walker) atClause(table *parser) *At {
	if table == nil {
		w.text.unsupported("AT cannot be used in this place; write FROM t AT (…)")
		return nil
	}
	rest := *table
	if rest.until(func(i int) bool { return (&parser{rest.source, rest.tokens[i:]}).at("AT (") }); rest.done() {
		rest.expected("AT")
		return nil
	}
	tokens := rest.tokens
	rest.take(1)
	inside := rest.parenthesized()
	at := &At{Start: tokens[0].Start, End: tokens[len(tokens)-len(rest.tokens)-1].End(), IsVersion: inside.expect("VERSION", "TIMESTAMP") == "VERSION"}
	inside.expect("=>", ":=")
	at.Value = inside.text("a value")
	return at
}

func (w *walker) locate(ref TableRef, tokens []duckdb.Token) (ok bool) {
	if ref.Start, ref.End, ok = span(tokens, ref.Name); ok {
		ref.Literal = tokens[0].Kind == duckdb.String
		w.tree.Tables = append(w.tree.Tables, ref)
	}
	return ok
}

// locateRest finds the names in TABLE t, DESCRIBE t and SUMMARIZE t, which the tree gives no place.
func (w *walker) locateRest() {
	tokens := w.text.tokens
	for i := 1; i < len(tokens) && len(w.unlocated) > 0; i++ {
		if !is(tokens[i-1], "TABLE", "DESCRIBE", "DESC", "SUMMARIZE") {
			continue
		}
		if j := slices.IndexFunc(w.unlocated, func(ref TableRef) bool { return w.locate(ref, tokens[i:]) }); j >= 0 {
			w.unlocated = slices.Delete(w.unlocated, j, j+1)
		}
	}
	// A write within a query has no place either, and is for the gate to refuse.
	if len(w.unlocated) > 0 && !slices.ContainsFunc(w.tree.Nodes, func(kind string) bool { return strings.HasSuffix(kind, "_QUERY_NODE") }) {
		w.text.unsupported("cannot read the table name %s in this place; write FROM %[1]s", w.unlocated[0].Name)
	}
}

func (w *walker) sources(from node) {
	if from["type"] == "JOIN" && str(from["alias"]) == "" {
		w.sources(child(from, "left"))
		w.sources(child(from, "right"))
		w.tree.Bare = false
		return
	}
	function, offset := str(child(from, "function")["function_name"]), -1
	if at := w.at(from); at != nil {
		offset = at.tokens[0].Start
	}
	w.tree.Sources = append(w.tree.Sources, cmp.Or(str(from["alias"]), str(from["table_name"]), function, "unnamed_subquery"))
	w.tree.Bare = from["sample"] == nil && (slices.Contains([]string{"input", "range", "generate_series"}, strings.ToLower(function)) ||
		slices.ContainsFunc(w.tree.Tables, func(ref TableRef) bool { return ref.Start == offset && !ref.Literal }))
}

func (w *walker) call(n node) {
	function := child(n, "function")
	call := Call{Name: strings.ToLower(str(function["function_name"])), Aliased: str(n["alias"]) != ""}
	if arguments := list(function["arguments"]); len(arguments) > 0 {
		call.Paths = constantStrings(arguments[0])
	}
	if at := w.at(n); at != nil {
		at = at.trial()
		if at.accept("LATERAL"); len(at.tokens) > 2 && is(at.tokens[1], ":") { // FROM alias: f()
			at.take(2)
		}
		tokens := at.tokens
		if found := at.procedure(); at.err == nil && found.Name == call.Name {
			call.Start, call.End, call.Arguments = tokens[0].Start, tokens[len(tokens)-len(at.tokens)-1].End(), found.Arguments
		}
	}
	w.tree.Calls = append(w.tree.Calls, call)
}

func constantStrings(argument any) (texts []string) {
	holder, _ := argument.(node)
	expr := child(holder, "expression")
	if literal := child(expr, "literal"); holder["name"] == nil && expr["alias"] == nil && str(literal["kind"]) == "STRING" {
		return []string{str(literal["text"])}
	}
	if str(expr["function_name"]) != "list_value" || holder["name"] != nil {
		return nil
	}
	for _, item := range list(expr["arguments"]) {
		text := constantStrings(item)
		if len(text) != 1 {
			return nil
		}
		texts = append(texts, text...)
	}
	return texts
}

// at returns the tokens from the start of a node, or nil if the tree does not say where that is.
func (w *walker) at(n node) *parser {
	offset, known := n["query_location"].(float64)
	if !known || offset > MaxBytes*4 {
		return nil
	}
	i, found := slices.BinarySearchFunc(w.text.tokens, int(offset), func(t duckdb.Token, offset int) int { return t.Start - offset })
	if !found {
		return nil
	}
	return &parser{w.text.source, w.text.tokens[i:]}
}

// span reports whether the tokens begin with exactly this dotted name, and which bytes it takes.
func span(tokens []duckdb.Token, name Name) (start, end int, ok bool) {
	count := 2*len(name) - 1
	if len(tokens) < count || len(tokens) > count && is(tokens[count], ".") {
		return 0, 0, false
	}
	for i, part := range name {
		if unquote(tokens[2*i]) != part || i > 0 && !is(tokens[2*i-1], ".") {
			return 0, 0, false
		}
	}
	return tokens[0].Start, tokens[count-1].End(), true
}

// foldASCII folds case as DuckDB does, which leaves other letters alone.
func foldASCII(name string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, name)
}

func child(n node, key string) node {
	part, _ := n[key].(node)
	return part
}

func list(value any) []any {
	items, _ := value.([]any)
	return items
}

func str(value any) string {
	text, _ := value.(string)
	return text
}

func strs(value any) (texts []string) {
	for _, item := range list(value) {
		texts = append(texts, str(item))
	}
	return texts
}
