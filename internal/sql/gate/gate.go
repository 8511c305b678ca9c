// Package gate decides what a user's statement may do.
//
// DuckDB's own settings fence the process in, but they cannot tell the server's SQL from a user's,
// and the server must read and write the warehouse. So the gate goes by the syntax tree, and allows
// only the kinds of node and the table functions that it knows.
package gate

import (
	"context"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/sql/transform"
)

var (
	readingNodes = []string{"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}

	// These never reach DuckDB. The files of the first are checked as they are found, and the rest read what names resolve to.
	lakeFunctions = []string{DeltaScan, syntax.TableChanges, "duckdb_tables", "duckdb_columns", "duckdb_views", "duckdb_schemas"}

	pureTableFunctions = []string{
		"input", "range", "generate_series", "unnest", "repeat", "repeat_row", "json_each", "json_tree",
		"duckdb_functions", "duckdb_keywords", "duckdb_types", "pg_timezone_names", "pragma_version", "test_all_types",
		"tpch_queries", "tpch_answers", "tpcds_queries", "tpcds_answers",
	}

	// The first argument of these names the files that they read.
	fileFunctions = []string{
		"read_csv", "read_csv_auto", "sniff_csv", "read_parquet", "parquet_scan", "parquet_metadata", "parquet_schema",
		"parquet_file_metadata", "parquet_kv_metadata", "read_json", "read_json_auto", "read_json_objects",
		"read_json_objects_auto", "read_ndjson", "read_ndjson_auto", "read_ndjson_objects", "read_text", "read_blob", "glob",
	}
)

// ReadsOutside reports whether the rows of a table function can change while its arguments stay the same.
func ReadsOutside(function string) bool { return !slices.Contains(pureTableFunctions, function) }

// ReadsFiles reports whether the first argument of a table function names files.
func ReadsFiles(function string) bool {
	return slices.Contains(fileFunctions, function) || function == DeltaScan
}

var tableFunctions = slices.Concat(fileFunctions, lakeFunctions, pureTableFunctions, transform.Names())

// Allows reports whether a query may call a table function, or a transform.
func Allows(function string) bool { return slices.Contains(tableFunctions, function) }

// IsInternal reports whether a function is only for the SQL of the server, or of DuckDB itself.
func IsInternal(function string) bool {
	return strings.HasPrefix(function, "$") || strings.HasPrefix(function, "__internal")
}

// Gate holds the rules for one server.
type Gate struct {
	// Warehouse is where tables go, and Private is what of it, or near it, is no table's.
	Warehouse string
	Private   []string
	// AllowPaths are the directories that queries may read, absolute and without symbolic links, and the prefixes of objects.
	AllowPaths []string
	// ExportPaths are those that COPY may write to.
	ExportPaths []string
	// ReadOnly refuses every change to the lake.
	ReadOnly bool
	// DenyFullScan refuses to read a table that no condition reaches.
	DenyFullScan bool
	// MaxScanBytes, unless zero, bounds the data files that one statement reads.
	MaxScanBytes int64
}

// CheckChange refuses a change within a schema by a user who lacks a role there. Temporary tables are anyone's to change.
func (g *Gate) CheckChange(user auth.User, schema string, role auth.Role) error {
	switch {
	case schema == catalog.TempSchema:
		return nil
	case g.ReadOnly:
		return fault.Denied.Errorf("the server is read-only; only temporary tables can be changed")
	}
	return user.RequireIn(schema, role)
}

// Check refuses a query that has a node, a function or a file which the user may not use.
func (g *Gate) Check(ctx context.Context, conn *duckdb.Conn, user auth.User, tree *syntax.Tree) error {
	for _, kind := range tree.Nodes {
		if !slices.Contains(readingNodes, kind) {
			verb, _, _ := strings.Cut(kind, "_")
			return fault.Unsupported.Errorf("%s is not supported inside a query; send it as a statement of its own", verb)
		}
	}
	for _, name := range tree.Functions {
		if IsInternal(name) {
			return fault.Denied.Errorf("the function %s is not allowed", name)
		} else if remedy, refused := refusedFunctions[name]; refused {
			return fault.Unsupported.Errorf("the function %s is not supported; %s", name, remedy)
		}
	}
	var patterns, optional []string
	for _, call := range tree.Calls {
		switch {
		case slices.Contains(pureTableFunctions, call.Name):
		case slices.Contains(lakeFunctions, call.Name):
		case !slices.Contains(fileFunctions, call.Name):
			return refuseTableFunction(ctx, conn, call.Name)
		case call.Paths == nil:
			return fault.Denied.Errorf("%s needs its files as a string or a list of strings, written out, so that they can be checked", call.Name)
		default:
			patterns = append(patterns, call.Paths...)
			if TakesNoFiles(call) {
				optional = append(optional, call.Paths...)
			}
		}
	}
	for _, table := range tree.Tables {
		if table.Literal {
			patterns = append(patterns, table.Name.String())
		}
	}
	for _, pattern := range patterns {
		if err := user.Require(auth.Writer, "read files"); err != nil {
			return err
		}
		if err := g.checkFiles(ctx, conn, pattern, !slices.Contains(optional, pattern)); err != nil {
			return err
		}
	}
	return nil
}
