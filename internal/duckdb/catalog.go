package duckdb

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/flightlake/flightlake/internal/base/quote"
)

// behaviour is what holds of all overloads of a function. The zero value is for one that is not listed.
type behaviour struct {
	// pure is as in ArePure. varies says that the result may differ from one statement to the next.
	pure, varies bool
}

// behaviours is filled on first use. All instances have the same built-in functions.
var behaviours atomic.Pointer[map[string]behaviour]

var calledName = regexp.MustCompile(`(\w+)"?\(`)

// clocks tell the time. DuckDB lists them as it does every function that depends on the time zone.
var clocks = []string{
	"now", "today", "ago", "current_date", "current_localtime", "current_localtimestamp",
	"get_current_time", "get_current_timestamp", "transaction_timestamp", "txid_current",
}

// ArePure reports whether each of some functions is known to give one value for a row, and throughout
// a transaction the same one for the same arguments. The names are in lower case.
func (conn *Conn) ArePure(ctx context.Context, names []string) bool {
	if len(names) == 0 {
		return true
	}
	known, err := conn.behaviours(ctx)
	return err == nil && !slices.ContainsFunc(names, func(name string) bool { return !known[name].pure })
}

// FirstVarying returns the first of some functions that is random or tells the time, or "".
func (conn *Conn) FirstVarying(ctx context.Context, names []string) (string, error) {
	known, err := conn.behaviours(ctx)
	if i := slices.IndexFunc(names, func(name string) bool { return known[name].varies }); i >= 0 {
		return names[i], nil
	}
	return "", err
}

// HasFunction reports whether DuckDB has a scalar, aggregate or window function with a name in lower case.
func (conn *Conn) HasFunction(ctx context.Context, name string) (bool, error) {
	known, err := conn.behaviours(ctx)
	_, has := known[name]
	return has, err
}

// HasTableFunction is HasFunction for table functions. It asks DuckDB each time.
func (conn *Conn) HasTableFunction(ctx context.Context, name string) (bool, error) {
	rows, err := conn.Strings(ctx, "SELECT 1 FROM duckdb_functions() WHERE function_type LIKE 'table%' AND function_name = "+quote.Text(name), nil)
	return len(rows) > 0, err
}

// IsOfExtension reports whether an extension that is not loaded has a table function, for which HasTableFunction is false.
func (conn *Conn) IsOfExtension(name string) bool {
	_, _, err := conn.Describe("FROM " + quote.Name(name) + "()")
	return err != nil && needsExtension(err.Error())
}

// HasSetting reports whether DuckDB has a setting with a name in lower case.
func (conn *Conn) HasSetting(ctx context.Context, name string) (bool, error) {
	rows, err := conn.Strings(ctx, "SELECT 1 FROM duckdb_settings() WHERE list_contains(aliases || [lower(name)], "+quote.Text(name)+")", nil)
	return len(rows) > 0, err
}

func (conn *Conn) behaviours(ctx context.Context) (map[string]behaviour, error) {
	if known := behaviours.Load(); known != nil {
		return *known, nil
	}
	rows, err := conn.Strings(ctx, `SELECT lower(function_name), lower(string_agg(macro_definition, ' ')),
		bool_and(function_type = 'macro' OR function_type = 'scalar' AND coalesce(stability, 'VOLATILE') <> 'VOLATILE'), bool_or(stability = 'VOLATILE')
		FROM duckdb_functions() WHERE database_name = 'system' AND function_type NOT IN ('table', 'table_macro', 'pragma') GROUP BY 1`, nil)
	if err != nil {
		return nil, err
	}
	known := map[string]behaviour{"unnest": {}, "unlist": {}}
	for _, row := range rows {
		name := row[0].String
		known[name] = behaviour{
			pure:   row[2].String == "true" && !strings.Contains(row[1].String, "select "),
			varies: row[3].String == "true" && name != "error" || slices.Contains(clocks, name),
		}
	}
	// A macro behaves like what it calls. A name that is not listed there is syntax, such as CAST.
	for changed := true; changed; {
		changed = false
		for _, row := range rows {
			for _, call := range calledName.FindAllStringSubmatch(row[1].String, -1) {
				own := known[row[0].String]
				if called, listed := known[call[1]]; listed && (own.pure && !called.pure || !own.varies && called.varies) {
					known[row[0].String], changed = behaviour{own.pure && called.pure, own.varies || called.varies}, true
				}
			}
		}
	}
	behaviours.Store(&known)
	return known, nil
}
