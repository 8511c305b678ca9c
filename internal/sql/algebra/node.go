package algebra

import "strings"

// node is an object in the JSON of DuckDB's syntax tree. A part that is missing reads as empty.
type node map[string]any

func asNode(value any) node {
	if n, ok := value.(node); ok {
		return n
	}
	n, _ := value.(map[string]any)
	return n
}

func (n node) child(key string) node { return asNode(n[key]) }

func (n node) text(key string) string {
	text, _ := n[key].(string)
	return text
}

func (n node) children(key string) (nodes []node) {
	items, _ := n[key].([]any)
	for _, item := range items {
		nodes = append(nodes, asNode(item))
	}
	return nodes
}

func (n node) texts(key string) (texts []string) {
	items, _ := n[key].([]any)
	for _, item := range items {
		text, _ := item.(string)
		texts = append(texts, text)
	}
	return texts
}

// visit calls enter for each node in a part of the tree, and goes on into those for which it returns true.
func visit(value any, enter func(node) bool) {
	items, _ := value.([]any)
	for _, item := range items {
		visit(item, enter)
	}
	if n := asNode(value); n != nil && enter(n) {
		for _, part := range n {
			visit(part, enter)
		}
	}
}

// rebuild copies a part of the tree without its places in the text. Where replace returns a node, that is taken as it is.
func rebuild(value any, replace func(node) node) any {
	if items, isList := value.([]any); isList {
		copied := make([]any, len(items))
		for i, item := range items {
			copied[i] = rebuild(item, replace)
		}
		return copied
	}
	n := asNode(value)
	if n == nil {
		return value
	} else if other := replace(n); other != nil {
		return other
	}
	copied := node{}
	for key, part := range n {
		if key != "alias" && !strings.HasPrefix(key, "query_location") {
			copied[key] = rebuild(part, replace)
		}
	}
	return copied
}

// fold folds case as DuckDB does, which leaves all but ASCII alone.
func fold(name string) string {
	folded := []byte(name)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] += 'a' - 'A'
		}
	}
	return string(folded)
}
