package bind

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/sql/transform"
)

// maxTransforms bounds the work on one query, each of whose transforms is described with all before it.
const maxTransforms = 200

// expand writes out a query's macros, its transforms and the values of its PIVOTs, and returns the new text with its tree.
func (b *binding) expand(ctx context.Context, sql string) (string, *syntax.Tree, error) {
	defer func(depth int) { b.macroDepth = depth }(b.macroDepth)
	for hadMacros := false; ; {
		tree, err := b.Trees.Parse(ctx, b.Conn, sql)
		if errors.Is(err, syntax.ErrOpenPivot) {
			if sql, err = b.listPivot(ctx, sql); err == nil {
				continue
			}
		}
		changed := false
		if err == nil {
			sql, changed, err = b.expandMacros(ctx, sql, tree)
		}
		// A macro can call itself from a text that it gives to a transform, which binds that text while it is expanded.
		if changed && !hadMacros {
			if hadMacros, b.macroDepth = true, b.macroDepth+1; b.macroDepth > syntax.MaxMacroDepth {
				err = syntax.ErrMacroDepth
			}
		}
		if err == nil && !changed {
			sql, changed, err = b.expandNextCall(ctx, sql, tree)
		}
		if err != nil || !changed {
			return sql, tree, err
		}
	}
}

// expandNextCall writes out one transform, or the files of one call, and reports whether there was any.
func (b *binding) expandNextCall(ctx context.Context, sql string, tree *syntax.Tree) (_ string, changed bool, err error) {
	if call, found := filesInVariable(tree); found {
		sql, err = b.listFiles(ctx, sql, call)
		return sql, true, err
	}
	calls := slices.DeleteFunc(slices.Clone(tree.Calls), func(call syntax.Call) bool { return !transform.Is(call.Name) })
	if len(calls) == 0 {
		return sql, false, nil
	}
	if len(calls) > maxTransforms || len(sql) > syntax.MaxBytes {
		return "", false, fault.Exhausted.Errorf("a query can have at most %d transforms, which may come to 16 MiB of SQL", maxTransforms)
	}
	// The first to end has none left in what it can read.
	call := slices.MinFunc(calls, func(a, b syntax.Call) int { return a.End - b.End })
	if sql, err = b.expandCall(ctx, sql, call); err != nil {
		err = fmt.Errorf("%s: %w", call.Name, err)
	}
	return sql, true, err
}

func (b *binding) expandCall(ctx context.Context, sql string, call syntax.Call) (string, error) {
	if call.End == 0 {
		return "", call.ErrUnreadable()
	}
	replace := func(text string) string {
		return syntax.Splice(sql, []syntax.Edit{{Start: call.Start, End: call.End, Text: text}})
	}
	if nested := b.nestCalls(call); nested != "" {
		return replace(nested), nil
	}
	place, err := syntax.PlaceOf(b.Conn, sql, call.Start)
	if err != nil {
		return "", err
	}
	env := &transformEnv{b, ctx, place}
	result, err := transform.Expand(env, call.Name, call.Arguments)
	if err == nil {
		_, err = env.Columns(result.Query)
	}
	if err != nil {
		return "", err
	}
	b.keysOf[result.Query] = result.Keys
	if call.Aliased {
		return replace("(" + result.Query + ")"), nil
	}
	return replace("(" + result.Query + ") AS " + quote.Name(call.Name)), nil
}

// nestCalls rewrites f(g(…)) as f((FROM g(…))), in which DuckDB sees that g is a table function. It returns "" if there is no such argument.
func (b *binding) nestCalls(call syntax.Call) string {
	relations, _ := transform.Parameters(call.Name)
	arguments, nested := make([]string, len(call.Arguments)), false
	for i, argument := range call.Arguments {
		isRelation := argument.Name == "" && i < len(relations) || slices.Contains(relations, argument.Name)
		arguments[i] = argument.Value
		if isRelation && syntax.FormOf(b.Conn, argument.Value) == syntax.CallArgument {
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
