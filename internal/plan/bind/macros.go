package bind

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/sql/gate"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/commit"
)

// maxExpansions bounds the queries with macros that one statement binds. A transform binds parts of its query again.
const maxExpansions = 10_000

// replaceable are the built-in functions that a macro may hide. DuckDB's manual does so, and the server's SQL has operators for them.
var replaceable = []string{"add", "subtract", "multiply", "divide"}

// isBuiltIn reports whether a name in lower case is taken. The server's own SQL is bound together with the user's, so a
// macro in the place of such a function could change what another user's statement writes.
func (b *binding) isBuiltIn(ctx context.Context, name string, isTable bool) (bool, error) {
	if isOurs := gate.Allows(name) || gate.IsInternal(name); isOurs || isTable || slices.Contains(replaceable, name) {
		return isOurs, nil
	}
	return b.Conn.HasFunction(ctx, name)
}

// mayCallMacro is false for a query that calls only built-in functions, which then costs the catalog nothing.
func (b *binding) mayCallMacro(ctx context.Context, tree *syntax.Tree) (bool, error) {
	for _, name := range tree.Functions {
		if builtIn, err := b.isBuiltIn(ctx, name, false); !builtIn || err != nil {
			return err == nil, err
		}
	}
	return slices.ContainsFunc(tree.Calls, func(call syntax.Call) bool { return !gate.Allows(call.Name) }), nil
}

// expandMacros writes out those that a query calls, and reports whether there were any.
func (b *binding) expandMacros(ctx context.Context, sql string, tree *syntax.Tree) (_ string, expanded bool, _ error) {
	if may, err := b.mayCallMacro(ctx, tree); !may {
		return sql, false, err
	}
	if b.expansions++; b.expansions > maxExpansions {
		return "", false, fault.Exhausted.Errorf("a statement's macros can be expanded in at most %d queries", maxExpansions)
	}
	resolver, read := b.Resolver, map[catalog.Ident]*syntax.Macro{}
	return syntax.ExpandMacros(ctx, b.Conn, sql, func(name syntax.Name, isTable bool) (*syntax.Macro, error) {
		if builtIn, err := b.isBuiltIn(ctx, strings.ToLower(name[len(name)-1]), isTable); builtIn || err != nil {
			return nil, err
		}
		stored, err := resolver.FindMacro(ctx, name, isTable)
		if stored == nil {
			return nil, err
		}
		if read[stored.Ident] == nil {
			read[stored.Ident], err = b.useMacro(ctx, stored, isTable)
		}
		return read[stored.Ident], err
	})
}

// useMacro reads a stored macro. For a materialized view it is one more source, like a plain view.
func (b *binding) useMacro(ctx context.Context, stored *catalog.Table, isTable bool) (*syntax.Macro, error) {
	if stored.Ident == b.defining {
		return nil, fault.Invalid.Errorf("it calls itself")
	}
	if err := commit.CheckFormat(stored, catalog.MacroFormat); err != nil {
		return nil, err
	}
	macro, err := syntax.ParseMacro(b.Conn, stored.Properties()[catalog.MacroProperty])
	if err != nil || macro.Table != isTable {
		return nil, fault.Invalid.Errorf("%s: its property %s cannot be read; replace the macro", stored.Ident.Describe(), catalog.MacroProperty)
	}
	if b.Intercept != nil {
		if _, err := b.Intercept(ctx, stored); err != nil {
			return nil, err
		}
	}
	if b.RightsIn != nil { // The body becomes part of the query, so its rights are those of the whole.
		b.Resolver = b.As(b.RightsIn(stored, b.User))
	}
	return macro, nil
}

// wrongWithAnyArguments matches the errors of a trial that are not due to its NULLs.
var wrongWithAnyArguments = regexp.MustCompile(`Function with name .* does not exist|Referenced (column|table) |\* expression without FROM|calls itself`)

// CheckMacro refuses a new macro, to be stored under a name, that no call could use. Each call passes the gate again.
func (b *Binder) CheckMacro(ctx context.Context, ident catalog.Ident, macro *syntax.Macro) error {
	name, _ := catalog.MacroOf(ident.Name)
	if builtIn, err := b.top(Options{}).isBuiltIn(ctx, name, macro.Table); err != nil {
		return err
	} else if builtIn {
		return fault.Unsupported.Errorf("it cannot replace the built-in function %s; give it another name", name)
	}
	b.defining = ident
	defer func() { b.defining = catalog.Ident{} }()
	for _, overload := range macro.Overloads {
		if err := b.checkOverload(ctx, ident.Schema, overload, macro.Table); err != nil {
			return err
		}
	}
	return nil
}

func (b *Binder) checkOverload(ctx context.Context, schema string, overload syntax.Overload, isTable bool) error {
	conn := b.resolver.Conn
	sql, _, err := overload.Trial(ctx, conn, isTable, "")
	if err != nil {
		return err
	}
	err = b.tryMacro(ctx, schema, sql)
	switch kind := fault.KindOf(err); {
	case err == nil:
	case overload.Parameters == nil, kind == fault.Unsupported, kind == fault.Exhausted, wrongWithAnyArguments.MatchString(err.Error()),
		kind == fault.NotFound && strings.Contains(err.Error(), "no table "):
		return err
	default:
		return ctx.Err()
	}
	// In WHERE id = id, the parameter would stand on both sides.
	for _, parameter := range overload.Parameters {
		sql, used, err := overload.Trial(ctx, conn, isTable, parameter.Name)
		if err != nil {
			return err
		}
		if used && b.tryMacro(ctx, schema, sql) == nil {
			return fault.Invalid.Errorf("the parameter %s has the name of a column that the body can see; rename it", parameter.Name)
		}
	}
	return nil
}

func (b *Binder) tryMacro(ctx context.Context, schema string, sql syntax.UserSQL) error {
	q, err := (&binding{Binder: b, Resolver: b.resolver.Preferring(schema), nested: true}).bind(ctx, sql)
	if err != nil {
		return err
	}
	if _, _, err := b.resolver.Conn.Describe(q.SQL); err != nil {
		return q.RestoreError(err)
	}
	return nil
}
