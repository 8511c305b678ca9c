package dataflow

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/sql/joins"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/sql/transform"
)

// mention is a place where a step names what it reads: another step, or a table.
type mention struct {
	name string
	node *yaml.Node
	// start and end are the name's in the node's value. They are equal if its place is not known.
	start, end int
	// needsAlias, if set, reports whether the SQL may refer to the rows by this name elsewhere.
	needsAlias func() bool
}

// mentionFinder reads steps with the parsers that a run uses, but binds nothing. It therefore needs neither the tables
// nor a flow that is right, and does not see what a stored macro reads.
type mentionFinder struct {
	ctx  context.Context
	conn *duckdb.Conn
}

func inputCount(kind string) int {
	_, inputs := (&Step{Kind: kind}).allowedKeys()
	return inputs
}

func scalarsOf(node *yaml.Node) (scalars []*yaml.Node) {
	if node.Kind == yaml.ScalarNode {
		return []*yaml.Node{node}
	}
	for i, part := range node.Content {
		if node.Kind == yaml.SequenceNode || i%2 == 1 {
			scalars = append(scalars, scalarsOf(part)...)
		}
	}
	return scalars
}

func (f mentionFinder) inStep(kind string, fields mapping) (all []mention) {
	if kind == kindFile || kind == kindPostgres {
		return nil
	}
	for _, e := range fields {
		key := e.key.Value
		for _, node := range scalarsOf(e.value) {
			// Where a parameter is not filled in, a word of the same length stands for it.
			text := placeholder.ReplaceAllStringFunc(node.Value, func(written string) string { return strings.Repeat("_", len(written)) })
			var found []mention
			switch {
			case key == kind && kind == kindQuery:
				found = f.inQuery(text)
			case key == kind && inputCount(kind) == 0:
				found = f.inJoins(text)
			case key == kind:
				found = f.inName(text)
			case slices.Contains(sqlArguments, key) || kind == kindAddress && slices.Contains(addressParts, key):
				found = f.inExpression(text)
			}
			for _, m := range found {
				m.node = node
				all = append(all, m)
			}
		}
	}
	return all
}

func moved(mentions []mention, by int) []mention {
	for i, m := range mentions {
		if m.start < m.end {
			mentions[i].start, mentions[i].end = m.start+by, m.end+by
		}
	}
	return mentions
}

func unplaced(mentions []mention) []mention {
	for i := range mentions {
		mentions[i].start, mentions[i].end = 0, 0
	}
	return mentions
}

func (f mentionFinder) inExpression(text string) []mention {
	const before = "SELECT 1 ORDER BY " // It takes any expression, and the value of order_by.
	return moved(f.inQuery(before+text), -len(before))
}

// inConstant reads the SQL in the strings of a transform's argument.
func (f mentionFinder) inConstant(argument string) (all []mention) {
	tokens, _ := f.conn.Tokenize(argument) // It is part of a query that has been parsed.
	for _, token := range tokens {
		if token.Kind == duckdb.String {
			all = append(all, f.inString(token.Text, token.Start, f.inExpression)...)
		}
	}
	return all
}

// inString reads an argument, or the text within its quotes. At is its place.
func (f mentionFinder) inString(written string, at int, read func(string) []mention) []mention {
	text, isLiteral := syntax.PlainLiteral(f.conn, syntax.UserSQL(written))
	if !isLiteral {
		text = strings.TrimSuffix(strings.TrimPrefix(written, "$$"), "$$")
	}
	if within := strings.Index(written, text); within >= 0 {
		return moved(read(text), at+within)
	}
	return unplaced(read(text))
}

func (f mentionFinder) inName(text string) []mention {
	name, err := syntax.ParseName(f.conn, text)
	if err != nil || len(name) == 0 {
		return nil
	}
	return []mention{{name: name.String(), end: len(text)}}
}

func wordPattern(name string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)\b` + regexp.QuoteMeta(strings.ToValidUTF8(name, "")) + `\b`)
}

func (f mentionFinder) inJoins(text string) (all []mention) {
	for _, table := range joins.Tables(text) {
		m := mention{name: syntax.Name(table).String()}
		if places := wordPattern(m.name).FindAllStringIndex(text, 2); len(places) == 1 {
			m.start, m.end = places[0][0], places[0][1]
		}
		all = append(all, m)
	}
	return all
}

func (f mentionFinder) inQuery(sql string) (all []mention) {
	tree, err := syntax.ParseQuery(f.ctx, f.conn, sql)
	if errors.Is(err, syntax.ErrOpenPivot) {
		if pivot, _ := syntax.FindOpenPivot(f.conn, sql); pivot != nil {
			return placedIn(sql, f.inQuery(pivot.With(sql, "NULL")))
		}
	}
	if err != nil {
		return guessMentions(sql)
	}
	for _, ref := range tree.Tables {
		if !ref.Literal {
			needsAlias := func() bool { return !ref.Aliased && isUsedElsewhere(sql, tree, ref.Name[len(ref.Name)-1]) }
			all = append(all, mention{name: ref.Name.String(), start: ref.Start, end: ref.End, needsAlias: needsAlias})
		}
	}
	for _, call := range tree.Calls {
		if transform.Is(call.Name) {
			all = append(all, f.inCall(sql, call)...)
		}
	}
	return all
}

// isUsedElsewhere reports whether a query has a word in any place but a table's name.
func isUsedElsewhere(sql string, tree *syntax.Tree, word string) bool {
	return slices.ContainsFunc(wordPattern(word).FindAllStringIndex(sql, -1), func(at []int) bool {
		return !slices.ContainsFunc(tree.Tables, func(ref syntax.TableRef) bool { return ref.Start <= at[0] && at[0] < ref.End })
	})
}

// placedIn finds the mentions of a rewritten query in the original, as far as the two begin alike.
func placedIn(sql string, mentions []mention) []mention {
	for i, m := range mentions {
		if m.end > len(sql) || !strings.EqualFold(strings.Trim(sql[m.start:m.end], `"`), m.name) {
			unplaced(mentions[i : i+1])
		}
	}
	return mentions
}

// inCall reads the arguments of a transform that a query calls. The tree already has the tables of those that are queries.
func (f mentionFinder) inCall(sql string, call syntax.Call) (all []mention) {
	relations, _ := transform.Parameters(call.Name)
	place, err := syntax.PlaceOf(f.conn, sql, call.Start)
	at := min(call.Start+len(call.Name), len(sql))
	for i, argument := range call.Arguments {
		at += max(strings.Index(sql[at:], argument.Value), 0)
		var found []mention
		switch {
		case len(relations) == 0:
			found = f.inString(argument.Value, 0, f.inJoins)
		case slices.Contains(sqlArguments, argument.Name):
			found = f.inConstant(argument.Value)
		case argument.Name != "" && !slices.Contains(relations, argument.Name) || argument.Name == "" && i >= len(relations):
		case syntax.FormOf(f.conn, argument.Value) == syntax.CallArgument:
			found = moved(f.inQuery("FROM "+argument.Value), -len("FROM "))
		default:
			found = f.inString(argument.Value, 0, f.inName)
		}
		if !strings.HasPrefix(sql[at:], argument.Value) {
			found = unplaced(found)
		}
		all = append(all, moved(found, at)...)
		at = min(at+len(argument.Value), len(sql))
	}
	return slices.DeleteFunc(all, func(m mention) bool {
		if err != nil {
			return false
		}
		_, _, isCTE := place.CTE(syntax.Name{m.name})
		return isCTE
	})
}

var afterFrom = regexp.MustCompile(`(?i)\b(?:FROM|JOIN)\s+([\pL_][\pL\d_.]*)`)

// guessMentions keeps the edges of a query that is half written.
func guessMentions(sql string) (all []mention) {
	for _, at := range afterFrom.FindAllStringSubmatchIndex(sql, -1) {
		all = append(all, mention{name: sql[at[2]:at[3]], start: at[2], end: at[3]})
	}
	return all
}

func (f mentionFinder) parses(sql string) bool {
	_, err := syntax.ParseQuery(f.ctx, f.conn, sql)
	return err == nil
}
