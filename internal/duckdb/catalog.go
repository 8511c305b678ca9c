package duckdb

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
)

// pureFunctions is filled on first use. All instances have the same built-in functions.
var pureFunctions atomic.Pointer[map[string]bool]

var calledName = regexp.MustCompile(`(\w+)"?\(`)

// ArePure reports whether each of some functions is known to give one value for a row, and throughout
// a transaction the same one for the same arguments. The names are in lower case.
func (conn *Conn) ArePure(ctx context.Context, names []string) bool {
	if len(names) == 0 {
		return true
	}
	pure := pureFunctions.Load()
	if pure == nil {
		listed, err := conn.listPureFunctions(ctx)
		if err != nil {
			return false
		}
		pure = &listed
		pureFunctions.Store(pure)
	}
	return !slices.ContainsFunc(names, func(name string) bool { return !(*pure)[name] })
}

func (conn *Conn) listPureFunctions(ctx context.Context) (map[string]bool, error) {
	rows, err := conn.Strings(ctx, `SELECT lower(function_name), lower(string_agg(macro_definition, ' ')),
		bool_and(function_type = 'macro' OR function_type = 'scalar' AND coalesce(stability, 'VOLATILE') <> 'VOLATILE')
		FROM duckdb_functions() WHERE database_name = 'system' AND function_type NOT IN ('table', 'table_macro', 'pragma') GROUP BY 1`, nil)
	if err != nil {
		return nil, err
	}
	pure := map[string]bool{}
	for _, row := range rows {
		pure[row[0].String] = row[2].String == "true" && !strings.Contains(row[1].String, "select ")
	}
	pure["unnest"], pure["unlist"] = false, false
	// A macro is as pure as what it calls. A name that is not listed there is syntax, such as CAST.
	for changed := true; changed; {
		changed = false
		for _, row := range rows {
			for _, call := range calledName.FindAllStringSubmatch(row[1].String, -1) {
				if isPure, listed := pure[call[1]]; listed && !isPure && pure[row[0].String] {
					pure[row[0].String], changed = false, true
				}
			}
		}
	}
	return pure, nil
}
