package bind

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// Arguments evaluates those of a call, whose first few parameters are required. It returns the
// values by name, as text. An instant is in microseconds.
func (b *Binder) Arguments(ctx context.Context, parameters []types.Column, required int, given []syntax.Argument) (map[string]string, error) {
	return b.top(Options{}).arguments(ctx, parameters, required, given)
}

func (b *binding) arguments(ctx context.Context, parameters []types.Column, required int, given []syntax.Argument) (map[string]string, error) {
	names, args := types.Names(parameters), map[string]string{}
	for i, argument := range given {
		if argument.Name != "" {
			i = slices.Index(names, argument.Name)
		}
		if i < 0 || i >= len(names) {
			return nil, fault.Invalid.Errorf("it has no parameter %s; it takes %s", cmp.Or(argument.Name, fmt.Sprint("number ", i+1)), strings.Join(names, ", "))
		}
		if _, repeated := args[names[i]]; repeated {
			return nil, fault.Invalid.Errorf("%s is given twice", names[i])
		}
		if text, isLiteral := syntax.PlainLiteral(b.Conn, argument.Value); isLiteral && parameters[i].Type.Text == "VARCHAR" {
			args[names[i]] = text
			continue
		}
		expr := syntax.Sprintf("CAST((%s) AS %s)", argument.Value, parameters[i].Type.Text)
		if parameters[i].Type.Text == "TIMESTAMPTZ" {
			expr = "epoch_us(" + expr + ")"
		}
		values, err := b.values(ctx, expr)
		if err != nil {
			return nil, fmt.Errorf("%s must be a %s (a text needs single quotes): %w", names[i], parameters[i].Type.Text, err)
		}
		if !values[0].Valid {
			return nil, fault.Invalid.Errorf("%s cannot be NULL or infinite", names[i])
		}
		args[names[i]] = values[0].String
	}
	for _, name := range names[:required] {
		if args[name] == "" {
			return nil, fault.Invalid.Errorf("it needs %s", strings.Join(names[:required], ", "))
		}
	}
	return args, nil
}

// Values evaluates expressions that hold a user's text, and returns each as text.
func (b *Binder) Values(ctx context.Context, expressions ...syntax.UserSQL) ([]sql.NullString, error) {
	return b.top(Options{}).values(ctx, expressions...)
}

func (b *binding) values(ctx context.Context, expressions ...syntax.UserSQL) ([]sql.NullString, error) {
	q, err := b.bindPart(ctx, "SELECT "+syntax.Join(expressions, ", "))
	if err == nil && len(q.Tree.Tables)+len(q.Tree.Calls) > 0 {
		err = mayRead(ctx)
	}
	if err == nil {
		err = b.planner.Open(ctx, q)
	}
	if err != nil {
		return nil, err
	}
	rows, err := b.Conn.Strings(ctx, q.SQL+" LIMIT 2", b.Params)
	if err == nil && len(rows) != 1 {
		err = fault.Invalid.Errorf("expected a single value")
	}
	if err != nil {
		return nil, err
	}
	return rows[0], nil
}

// checkName refuses a table's name that is computed, in the query of a materialized view. Whoever writes the rows that it
// comes from could have the view read any table of its owner's.
func (b *binding) checkName(expr string) error {
	if _, isLiteral := syntax.PlainLiteral(b.Conn, syntax.UserSQL(expr)); !isLiteral && b.Intercept != nil {
		return fault.Denied.Errorf("in a materialized view, the name of a table must be written out, as in 'db.t'")
	}
	return nil
}
