package syntax

import (
	"regexp"
	"slices"
	"strings"
)

// Mentions say which columns of its tables a query can use, as far as its text alone tells. They may name
// too many, but never too few.
type Mentions struct {
	// Names has, in lower case, every name that could be a column's.
	Names map[string]bool
	// Values are those of them that are used whole, and not only to reach a field, as s is in s.a.
	Values []string
	// Unnamed says that the query can also use columns that it does not name, as COLUMNS, #1 or a NATURAL JOIN do.
	Unnamed bool
	// WholeRows says that it may use a row as a value, as in SELECT t FROM t. Unnamed is then set too.
	WholeRows bool
	// Passes says that the query's result has the columns of a star, under their own names.
	Passes bool
}

type mentionFinder struct {
	Mentions
	// relations are the names of tables, subqueries and CTEs. A value with such a name is a whole row.
	relations []string
}

func findMentions(query node) Mentions {
	f := mentionFinder{Mentions: Mentions{Names: map[string]bool{}}}
	f.Passes = f.query(query)
	f.WholeRows = slices.ContainsFunc(f.Values, func(name string) bool {
		return slices.Contains(f.relations, name) || strings.HasPrefix(name, "unnamed_")
	})
	f.Unnamed = f.Unnamed || f.WholeRows
	return f.Mentions
}

// query walks a query whose columns are taken by name, and reports whether it passes on those of a star.
func (f *mentionFinder) query(n node) (passes bool) {
	// DISTINCT, GROUP BY and ORDER BY can use a star's columns by their places.
	plain := str(n["type"]) == "SELECT_NODE" && len(list(n["modifiers"])) == 0 && len(list(n["group_expressions"])) == 0 &&
		str(n["aggregate_handling"]) != "FORCE_AGGREGATES"
	if !plain {
		f.walk(n)
		return false
	}
	for _, item := range list(n["select_list"]) {
		if expr, _ := item.(node); isPlainStar(expr) {
			passes = true
		} else {
			f.walk(item)
		}
	}
	f.walkParts(n, "select_list")
	return passes
}

func isPlainStar(n node) bool {
	return str(n["class"]) == "STAR" && n["columns"] != true && n["expr"] == nil && str(n["alias"]) == "" &&
		len(list(n["replace_list"])) == 0 && len(list(n["rename_list"])) == 0
}

func (f *mentionFinder) walk(value any) {
	for _, item := range list(value) {
		f.walk(item)
	}
	n, ok := value.(node)
	if !ok {
		return
	}
	kind, class := str(n["type"]), str(n["class"])
	renames := len(list(n["column_name_alias"])) > 0
	switch {
	case class == "STAR", class == "POSITIONAL_REFERENCE", kind == "PIVOT", kind == "SHOW_REF", str(n["ref_type"]) == "NATURAL",
		renames && (kind == "BASE_TABLE" || kind == "JOIN"):
		f.Unnamed = true
	case class == "COLUMN_REF":
		f.value(strs(n["column_names"]))
	case n["function_name"] != nil: // In x.lower(), the function's schema is a column.
		path := strs(child(n, "qualified_name")["path"])
		f.value(path[:max(len(path)-1, 0)])
		f.value([]string{str(n["catalog"]), str(n["schema"])})
	}
	for _, name := range strs(n["using_columns"]) {
		f.name(strings.ToLower(name))
	}
	if class == "" {
		f.relation(str(n["alias"]))
		f.relation(str(n["table_name"]))
	}
	if class == "" && kind == "SUBQUERY" && !renames || str(n["subquery_type"]) == "EXISTS" {
		f.query(child(child(n, "subquery"), "node"))
		f.walkParts(n, "subquery")
		return
	}
	f.walkParts(n, "")
}

// walkParts walks all of a node's parts but one.
func (f *mentionFinder) walkParts(n node, except string) {
	for key, part := range n {
		if key != except && key != "cte_map" {
			f.walk(part)
		}
	}
	for _, entry := range list(child(n, "cte_map")["map"]) {
		pair, _ := entry.(node)
		cte := child(pair, "value")
		if body := child(cte, "query_node"); body != nil && len(list(cte["aliases"])) == 0 {
			f.query(body)
			f.walkParts(cte, "query_node")
		} else {
			f.walk(cte)
		}
	}
}

func (f *mentionFinder) relation(name string) {
	if name != "" {
		f.relations = append(f.relations, strings.ToLower(name))
	}
}

// name notes a name and its stems, since DuckDB tells apart the columns of a star that share a name as x, x_1 or x:1.
func (f *mentionFinder) name(name string) {
	const maxStems = 8
	for range maxStems {
		f.Names[name] = true
		suffix := numberSuffix.FindStringIndex(name)
		if suffix == nil {
			return
		}
		name = name[:suffix[0]]
	}
	f.Unnamed = true
}

var numberSuffix = regexp.MustCompile(`[_:]\d+$`)

// value notes a dotted name in an expression. Any of its parts may be the column.
func (f *mentionFinder) value(name []string) {
	for i, part := range name {
		part = strings.ToLower(part)
		f.name(part)
		if i == len(name)-1 && part != "" {
			f.Values = append(f.Values, part)
		}
	}
}
