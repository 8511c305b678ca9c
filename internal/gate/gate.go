// Package gate decides what a user's statement may do.
//
// DuckDB's own settings fence the process in, but they cannot tell the server's SQL from a user's,
// and the server must read and write the warehouse. So the gate goes by the syntax tree, and allows
// only the kinds of node and the table functions that it knows.
package gate

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/localio"
	"github.com/flightlake/flightlake/internal/quote"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/internal/syntax"
	"github.com/flightlake/flightlake/internal/transform"
)

var (
	readingNodes = []string{"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}

	// These bind SQL from a string, reveal the server's SQL, or act on the server.
	deniedFunctions = []string{"json_serialize_plan", "json_execute_serialized_sql", "current_query", "write_log", "sleep_ms"}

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

// Check returns an error of the class fault.Denied if the query may not run.
func (g *Gate) Check(ctx context.Context, conn *duckdb.Conn, user auth.User, tree *syntax.Tree) error {
	for _, kind := range tree.Nodes {
		if !slices.Contains(readingNodes, kind) {
			verb, _, _ := strings.Cut(kind, "_")
			return fault.Denied.Errorf("%s is not allowed inside a query", verb)
		}
	}
	for _, name := range tree.Functions {
		if strings.HasPrefix(name, "$") || strings.HasPrefix(name, "__internal") || slices.Contains(deniedFunctions, name) {
			return fault.Denied.Errorf("the function %s is not allowed", name)
		}
	}
	var patterns []string
	for _, call := range tree.Calls {
		switch {
		case slices.Contains(pureTableFunctions, call.Name):
		case call.Name == DeltaScan: // It never reaches DuckDB, and its files are checked as they are found.
		case !slices.Contains(fileFunctions, call.Name):
			return fault.Denied.Errorf("the table function %s is unknown or not allowed%s",
				call.Name, fault.Suggest(call.Name, slices.Concat(fileFunctions, []string{DeltaScan}, pureTableFunctions, transform.Names())))
		case call.Paths == nil:
			return fault.Denied.Errorf("%s needs its files as a string or a list of strings, written out, so that they can be checked", call.Name)
		}
		if slices.Contains(fileFunctions, call.Name) {
			patterns = append(patterns, call.Paths...)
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
		if err := g.checkFiles(ctx, conn, pattern); err != nil {
			return err
		}
	}
	return nil
}

// checkFiles looks at the pattern first, so that no error tells what exists elsewhere, and then at
// each file that it matches, since any of them may be a link.
func (g *Gate) checkFiles(ctx context.Context, conn *duckdb.Conn, pattern string) error {
	denied := NotAllowed(pattern)
	if storage.IsRemote(pattern) && g.Allows(pattern) {
		return fault.Unsupported.Errorf("cannot read %s: of an object store, only Iceberg and Delta tables can be read", pattern)
	}
	parts := strings.FieldsFunc(pattern, func(r rune) bool { return r == '/' || r == '\\' })
	if slices.Contains(parts, "..") || strings.HasPrefix(pattern, "~") || len(parts) > 0 && !filepath.IsAbs(pattern) && strings.Contains(parts[0], ":") {
		return denied
	}
	fixed := pattern
	if i := strings.IndexAny(pattern, "*?["); i >= 0 {
		fixed = filepath.Dir(pattern[:i] + "x")
	}
	if !g.Allows(fixed) {
		return denied
	}
	matches, err := conn.Strings(ctx, "FROM glob("+quote.Text(pattern)+")", nil)
	if err != nil {
		return denied
	}
	roots := []string{pattern}
	for _, match := range matches {
		roots = append(roots, match[0].String)
	}
	for _, root := range roots {
		if !g.Allows(root) {
			return denied
		}
		// Some readers take a directory for all the files in it. The slash follows a link to one.
		if err := filepath.WalkDir(root+"/", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type()&fs.ModeSymlink != 0 && !g.Allows(path) {
				return fmt.Errorf("%w (through %s)", denied, filepath.Clean(path))
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// NotAllowed is the error for a path that Allows refuses.
func NotAllowed(path string) error {
	return fault.Denied.Errorf("cannot read %s: it is not under a directory that the server was given with --allow-path", path)
}

// Allows reports whether a path may be read.
func (g *Gate) Allows(path string) bool { return under(path, g.AllowPaths) }

// Reaches reports whether a table may have files at a location: in the warehouse, or under an allowed path.
func (g *Gate) Reaches(location string) bool {
	return (under(location, []string{g.Warehouse}) || g.Allows(location)) && !under(location, g.Private)
}

func under(path string, dirs []string) bool {
	resolved, err := storage.Resolve(path)
	if storage.IsRemote(path) {
		resolved, _, err = storage.Identify(path)
	}
	return err == nil && slices.ContainsFunc(dirs, func(dir string) bool { return localio.Within(resolved, dir) })
}

// exportOptions leave out those that name files, such as FILENAME_PATTERN, or delete them.
var exportOptions = []string{
	"format", "compression", "compression_level", "partition_by", "write_partition_columns", "per_thread_output", "file_size_bytes",
	"append", "overwrite_or_ignore", "row_group_size", "header", "delimiter", "delim", "sep", "quote", "escape", "nullstr", "force_quote",
	"dateformat", "timestampformat", "array",
}

// CheckExport returns the absolute path that a COPY may write to.
func (g *Gate) CheckExport(user auth.User, export *syntax.Export) (string, error) {
	if err := user.Require(auth.Writer, "write files"); err != nil {
		return "", err
	}
	for _, option := range export.Options {
		if !slices.Contains(exportOptions, option.Name) {
			return "", fault.Denied.Errorf("the option %s of COPY is unknown or not allowed%s", option.Name, fault.Suggest(option.Name, exportOptions))
		}
	}
	if storage.IsRemote(export.Path) && under(export.Path, g.ExportPaths) {
		return "", fault.Unsupported.Errorf("cannot write %s: to an object store, COPY can write only FORMAT delta", export.Path)
	}
	path, err := localio.Resolve(export.Path)
	if info, statErr := os.Lstat(path); err != nil || !under(path, g.ExportPaths) || statErr == nil && info.Mode()&fs.ModeSymlink != 0 {
		return "", notExported(export.Path)
	}
	return path, nil
}

func notExported(path string) error {
	return fault.Denied.Errorf("cannot write %s: it is not under a directory that the server was given with --export-path", path)
}
