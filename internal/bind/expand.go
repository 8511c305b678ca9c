package bind

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/quote"
	"github.com/flightlake/flightlake/internal/syntax"
	"github.com/flightlake/flightlake/internal/transform"
	"github.com/flightlake/flightlake/internal/types"
	"github.com/flightlake/flightlake/scd"
)

// maxTransforms bounds the work on one query, each of whose transforms is described with all before it.
const maxTransforms = 200

// expand writes out a query's transforms and the values of its PIVOTs, and returns the new text with its tree.
func (s *Scope) expand(ctx context.Context, sql string) (string, *syntax.Tree, error) {
	for {
		tree, err := s.Trees.Parse(ctx, s.Conn, sql)
		switch {
		case errors.Is(err, syntax.ErrOpenPivot):
			sql, err = s.listPivot(ctx, sql)
		case err == nil:
			calls := slices.DeleteFunc(slices.Clone(tree.Calls), func(call syntax.Call) bool { return !transform.Is(call.Name) })
			if len(calls) == 0 {
				return sql, tree, nil
			}
			if len(calls) > maxTransforms || len(sql) > syntax.MaxBytes {
				return "", nil, fault.Exhausted.Errorf("a query can have at most %d transforms, which may come to 16 MiB of SQL", maxTransforms)
			}
			// The first to end has none left in what it can read.
			call := slices.MinFunc(calls, func(a, b syntax.Call) int { return a.End - b.End })
			if sql, err = s.expandCall(ctx, sql, call); err != nil {
				err = fmt.Errorf("%s: %w", call.Name, err)
			}
		}
		if err != nil {
			return "", nil, err
		}
	}
}

func (s *Scope) expandCall(ctx context.Context, sql string, call syntax.Call) (string, error) {
	if call.End == 0 {
		return "", fault.Unsupported.Errorf("cannot read the call in this place; write FROM %s(…)", call.Name)
	}
	replace := func(text string) string {
		return syntax.Splice(sql, []syntax.Edit{{Start: call.Start, End: call.End, Text: text}})
	}
	if nested := s.nestCalls(call); nested != "" {
		return replace(nested), nil
	}
	place, err := syntax.PlaceOf(s.Conn, sql, call.Start)
	if err != nil {
		return "", err
	}
	s.Streaming = false // The input is described before it is read.
	env := &surroundings{s, ctx, place}
	result, err := transform.Expand(env, call.Name, call.Arguments)
	if err == nil {
		_, err = env.Columns(result.Query)
	}
	if err != nil {
		return "", err
	}
	if s.keysOf == nil {
		s.keysOf = map[string][]string{}
	}
	if s.keysOf[result.Query] = result.Keys; call.Aliased {
		return replace("(" + result.Query + ")"), nil
	}
	return replace("(" + result.Query + ") AS " + quote.Name(call.Name)), nil
}

// nestCalls rewrites f(g(…)) as f((FROM g(…))), in which DuckDB sees that g is a table function. It returns "" if there is no such argument.
func (s *Scope) nestCalls(call syntax.Call) string {
	relations, _ := transform.Parameters(call.Name)
	arguments, nested := make([]string, len(call.Arguments)), false
	for i, argument := range call.Arguments {
		isRelation := argument.Name == "" && i < len(relations) || slices.Contains(relations, argument.Name)
		if arguments[i] = argument.Value; isRelation && syntax.FormOf(s.Conn, argument.Value) == syntax.CallArgument {
			arguments[i], nested = "(FROM "+argument.Value+")", true
		}
		if argument.Name != "" {
			arguments[i] = quote.Name(argument.Name) + " => " + arguments[i]
		}
	}
	if !nested {
		return ""
	}
	return call.Name + "(" + strings.Join(arguments, ", ") + ")"
}

// surroundings are what a transform sees from its place in a query.
type surroundings struct {
	scope *Scope
	ctx   context.Context
	place syntax.Place
}

func (e *surroundings) Relation(argument string) (*transform.Relation, error) {
	switch syntax.FormOf(e.scope.Conn, argument) {
	case syntax.QueryArgument:
		return e.describe(&transform.Relation{Name: "the query", SQL: argument}, syntax.Source{Query: argument[1 : len(argument)-1]})
	case syntax.OtherArgument:
		values, err := e.scope.Values(e.ctx, "CAST(("+argument+") AS VARCHAR)")
		if err != nil {
			return nil, err
		}
		if !values[0].Valid {
			return nil, fault.Invalid.Errorf("the name of a relation must be written out, as in 'db.t'")
		}
		argument = values[0].String
	}
	name, err := syntax.ParseName(e.scope.Conn, argument)
	if err != nil {
		return nil, fmt.Errorf("%w; a query goes in parentheses, without quotes", err)
	}
	return e.Named(name)
}

func (e *surroundings) Named(name syntax.Name) (*transform.Relation, error) {
	return e.describe(&transform.Relation{Name: name.String(), SQL: name.SQL()}, syntax.Source{Name: name})
}

func (e *surroundings) describe(r *transform.Relation, source syntax.Source) (*transform.Relation, error) {
	q, columns, err := e.bind("FROM " + r.SQL)
	if err != nil {
		return nil, err
	}
	r.Columns, r.Collated = columns, q.Tree.Collated
	return r, e.trace(r, source, e.place, true)
}

// trace follows a relation back through plain queries to the table or transform that gives it its keys.
func (e *surroundings) trace(r *transform.Relation, source syntax.Source, place syntax.Place, direct bool) error {
	if query, within, isCTE := place.CTE(source.Name); isCTE {
		return e.trace(r, syntax.Source{Query: query}, within, false)
	}
	if source.Name == nil {
		if r.Keys, r.Derived = e.scope.keysOf[strings.TrimSpace(source.Query)]; r.Derived {
			return nil
		}
		if inner, within, found := place.SoleSource(e.scope.Conn, source.Query); found {
			return e.trace(r, inner, within, false)
		}
		return nil
	}
	if named, err := e.scope.named(source.Name); named != nil || err != nil {
		if named != nil {
			r.Keys, r.Derived, r.Stored = named.Keys, true, named.Stored && direct
		}
		return err
	}
	found, err := e.scope.Source(e.ctx, source.Name)
	if err != nil || found.Table == nil || found.Table.View != nil {
		return nil //nolint:nilerr // The query is bound, so this is a file or rows of the statement's own.
	}
	if r.Stored = direct; direct {
		r.Columns = types.Columns(found.Table.Schema.Fields())
	}
	options := scd.Options{As: scd.SCD2}
	err = DefaultKeys(found.Table, &options)
	r.Keys = options.Keys
	return err
}

func (e *surroundings) Constants(arguments []string) ([]json.RawMessage, error) {
	items := make([]string, len(arguments))
	for i, argument := range arguments {
		items[i] = "coalesce(CAST(to_json((" + argument + ")) AS VARCHAR), 'null')"
	}
	texts, err := e.scope.Values(e.ctx, items...)
	if err != nil {
		return nil, fmt.Errorf("an argument must be a constant, such as ['id'] or 'text': %w", err)
	}
	values := make([]json.RawMessage, len(texts))
	for i, text := range texts {
		values[i] = json.RawMessage(text.String)
	}
	return values, nil
}

func (e *surroundings) Expression(text string) (syntax.Expression, error) {
	return syntax.ParseExpression(e.scope.Conn, text)
}

func (e *surroundings) Ordering(text string) ([]syntax.Ordering, error) {
	return syntax.ParseOrdering(e.scope.Conn, text)
}

func (e *surroundings) Columns(query string) ([]types.Column, error) {
	_, columns, err := e.bind(query)
	return columns, err
}

func (e *surroundings) bind(query string) (*Query, []types.Column, error) {
	q, err := e.scope.Bind(e.ctx, e.place.Query(query))
	if err != nil {
		return nil, nil, err
	}
	columns, err := e.scope.Conn.Columns(e.ctx, q.SQL, e.scope.Params)
	if err != nil {
		return nil, nil, q.RestoreError(err)
	}
	return q, columns, nil
}

func (e *surroundings) Count(query string) (int, error) {
	e.scope.Peeked = true
	values, err := e.scope.Values(e.ctx, "("+e.place.Query(query)+")")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(values[0].String)
}
