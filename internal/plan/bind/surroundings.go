package bind

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/sql/transform"
)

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
