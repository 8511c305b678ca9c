package bind

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/sql/transform"
	"github.com/flightlake/flightlake/scd"
)

// transformEnv is what a transform sees from its place in a query.
type transformEnv struct {
	binding *binding
	ctx     context.Context
	place   syntax.Place
}

func (e *transformEnv) Relation(argument string) (*transform.Relation, error) {
	switch syntax.FormOf(e.binding.Conn, argument) {
	case syntax.QueryArgument:
		return e.describe(&transform.Relation{Name: "the query", SQL: argument}, syntax.Source{Query: argument[1 : len(argument)-1]})
	case syntax.OtherArgument:
		if err := e.binding.checkName(argument); err != nil {
			return nil, err
		}
		values, err := e.binding.values(e.ctx, syntax.Sprintf("CAST((%s) AS VARCHAR)", argument))
		if err != nil {
			return nil, err
		}
		if !values[0].Valid {
			return nil, fault.Invalid.Errorf("the name of a relation must be written out, as in 'db.t'")
		}
		argument = values[0].String
	}
	name, err := syntax.ParseName(e.binding.Conn, argument)
	if err != nil {
		return nil, fmt.Errorf("%w; a query goes in parentheses, without quotes", err)
	}
	return e.Named(name)
}

func (e *transformEnv) Named(name syntax.Name) (*transform.Relation, error) {
	return e.describe(&transform.Relation{Name: name.String(), SQL: name.SQL()}, syntax.Source{Name: name})
}

func (e *transformEnv) describe(r *transform.Relation, source syntax.Source) (*transform.Relation, error) {
	q, columns, err := e.bind("FROM " + r.SQL)
	if err != nil {
		return nil, err
	}
	r.Columns, r.Collated = columns, q.Collated
	return r, e.trace(r, source, e.place, true)
}

func (e *transformEnv) Constants(arguments []string) ([]json.RawMessage, error) {
	items := make([]syntax.UserSQL, len(arguments))
	for i, argument := range arguments {
		items[i] = syntax.Sprintf("coalesce(CAST(to_json((%s)) AS VARCHAR), 'null')", argument)
	}
	texts, err := e.binding.values(e.ctx, items...)
	if err != nil {
		return nil, fmt.Errorf("an argument must be a constant, such as ['id'] or 'text': %w", err)
	}
	values := make([]json.RawMessage, len(texts))
	for i, text := range texts {
		values[i] = json.RawMessage(text.String)
	}
	return values, nil
}

func (e *transformEnv) Expression(text string) (syntax.Expression, error) {
	return syntax.ParseExpression(e.binding.Conn, text)
}

func (e *transformEnv) Ordering(text string) ([]syntax.Ordering, error) {
	return syntax.ParseOrdering(e.binding.Conn, text)
}

func (e *transformEnv) Columns(query string) ([]types.Column, error) {
	_, columns, err := e.bind(query)
	return columns, err
}

func (e *transformEnv) bind(query string) (*Query, []types.Column, error) {
	q, err := e.binding.bindPart(e.ctx, syntax.UserSQL(e.place.Query(query)))
	if err != nil {
		return nil, nil, err
	}
	columns, err := e.binding.Conn.Columns(e.ctx, q.SQL, e.binding.Params)
	if err != nil {
		return nil, nil, q.RestoreError(err)
	}
	return q, columns, nil
}

func (e *transformEnv) Count(query string) (int, error) {
	e.binding.readRows = true
	values, err := e.binding.values(e.ctx, syntax.Sprintf("(%s)", e.place.Query(query)))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(values[0].String)
}

// Keys returns those that the query's rows have from the table or the transform that they come from.
func (q *Query) Keys(ctx context.Context) ([]string, error) {
	var r transform.Relation
	err := (&transformEnv{binding: q.binding, ctx: ctx}).trace(&r, syntax.Source{Query: q.Expanded}, syntax.Place{}, false)
	return r.Keys, err
}

// trace follows a relation back through plain queries to the table or transform that gives it its keys.
func (e *transformEnv) trace(r *transform.Relation, source syntax.Source, place syntax.Place, direct bool) error {
	if query, within, isCTE := place.CTE(source.Name); isCTE {
		return e.trace(r, syntax.Source{Query: query}, within, false)
	}
	if source.Name == nil {
		if r.Keys, r.Derived = e.binding.keysOf[strings.TrimSpace(source.Query)]; r.Derived {
			return nil
		}
		if inner, within, found := place.SoleSource(e.binding.Conn, source.Query); found {
			return e.trace(r, inner, within, false)
		}
		return nil
	}
	if named, err := e.binding.named(source.Name); named != nil || err != nil {
		if named != nil {
			r.Keys, r.Derived, r.Stored = named.Keys, true, named.Stored && direct
		}
		return err
	}
	found, _ := e.binding.Lookup(e.ctx, source.Name) // The query is bound, so what is not found is a file or rows of the statement's own.
	if found.Table == nil || found.Table.View != nil {
		return nil
	}
	r.Stored, r.Shape = direct, resolve.Shape(found.Table)
	if direct {
		r.Columns = types.Columns(found.Table.Schema.Fields())
	}
	options := scd.Options{As: scd.SCD2}
	err := resolve.DefaultKeys(found.Table, &options)
	r.Keys = options.Keys
	return err
}
