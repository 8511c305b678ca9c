package bind

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unique"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/deletes"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/footer"
	"github.com/flightlake/flightlake/internal/parallel"
	"github.com/flightlake/flightlake/internal/quote"
	"github.com/flightlake/flightlake/internal/types"
	"github.com/flightlake/flightlake/scanplan"
)

// group is files with the same columns, which one read_parquet can scan.
//
// DuckDB could match field ids itself, but it then takes every scan for one row and orders joins
// badly, and it reads a file without ids as NULLs. So the ids are matched here, once for each layout.
type group struct {
	table  *catalog.Table
	layout *footer.Layout
	files  []scanplan.File
	paths  []string
	masks  [][]byte
}

// ReadWithout returns a query for some of a target's files, less the given positions by path.
// Given nil for those, it leaves out the rows that are deleted.
func (s *Scope) ReadWithout(ctx context.Context, target *Target, files []scanplan.File, gone map[string]*deletes.Positions) (string, error) {
	return s.read(ctx, target.Table, files, target, gone)
}

// read returns a query for the live rows of some of a table's files. Given a target, the query has
// its hidden columns too.
func (s *Scope) read(ctx context.Context, table *catalog.Table, files []scanplan.File, target *Target, gone map[string]*deletes.Positions) (string, error) {
	if len(files) == 0 {
		columns := types.Columns(table.Schema.Fields())
		if target != nil {
			columns = append(columns, target.hiddenColumns()...)
		}
		return types.NoRows(columns), nil
	}
	groups, err := s.groupFiles(ctx, table, files, gone)
	if err != nil {
		return "", fmt.Errorf("table %s: %w", table.Ident, err)
	}
	queries := make([]string, len(groups))
	for i, g := range groups {
		columns, err := g.selectList(target)
		if err != nil {
			return "", fmt.Errorf("table %s: file %s: %w", table.Ident, g.files[0].Path, err)
		}
		queries[i] = "SELECT " + strings.Join(columns, ", ") + " FROM " + g.readParquet()
		if g.masks != nil {
			queries[i] += " WHERE " + s.Conn.Keep(g.masks)
		}
	}
	return strings.Join(queries, " UNION ALL "), nil
}

func (s *Scope) groupFiles(ctx context.Context, table *catalog.Table, files []scanplan.File, gone map[string]*deletes.Positions) (groups []*group, err error) {
	if gone == nil {
		if gone, err = s.Deleted(ctx, table, files); err != nil {
			return nil, err
		}
	}
	paths, layouts := make([]string, len(files)), make([]*footer.Layout, len(files))
	var unknown []int
	for i, file := range files {
		if file.Format != iceberg.ParquetFile {
			return nil, fault.Unsupported.Errorf("%s is in the format %s, and only Parquet is supported", file.Path, file.Format)
		}
		if paths[i], err = table.Store.LocalPath(file.Path); err != nil {
			return nil, err
		}
		if layouts[i], _ = s.Layouts.Get(file.Path); layouts[i] == nil {
			unknown = append(unknown, i)
		}
	}
	if err := parallel.Each(ctx, unknown, func(_, i int) error {
		f, err := footer.Read(paths[i])
		if err == nil {
			layouts[i] = s.Layouts.Add(files[i].Path, f)
		}
		return err
	}); err != nil {
		return nil, err
	}
	return gather(table, files, paths, layouts, gone), nil
}

const (
	// ownScanRows in a file with deletes are worth the binding of a scan for it alone, in which DuckDB
	// tests the mask as it reads. In a scan of several it does so afterwards, which is slower.
	ownScanRows = 1 << 18
	maxOwnScans = 128
)

// gather groups files by layout, and keeps those with deletes apart.
func gather(table *catalog.Table, files []scanplan.File, paths []string, layouts []*footer.Layout, gone map[string]*deletes.Positions) (groups []*group) {
	type kind struct {
		layout unique.Handle[string]
		masked bool
		alone  string
	}
	byKind := map[kind]*group{}
	for i, file := range files {
		k := kind{layout: layouts[i].Key, masked: gone[file.Path] != nil}
		if k.masked && file.Rows >= ownScanRows && len(groups) < maxOwnScans {
			k.alone = file.Path
		}
		g := byKind[k]
		if g == nil {
			g = &group{table: table, layout: layouts[i]}
			byKind[k], groups = g, append(groups, g)
		}
		if g.files, g.paths = append(g.files, file), append(g.paths, paths[i]); k.masked {
			g.masks = append(g.masks, gone[file.Path].KeepMaskBytes(file.Rows))
		}
	}
	return groups
}

// readParquet names the file's columns by position, so that none can hide file_row_number.
func (g *group) readParquet() string {
	names := make([]string, len(g.layout.Columns))
	for i := range names {
		names[i] = physicalName(i)
	}
	return ReadParquet(g.paths) + " AS file(" + strings.Join(names, ", ") + ")"
}

// ReadParquet returns the table function that reads local files as they are.
func ReadParquet(paths []string) string {
	// One string binds several times faster than a list. No path holds a doubled slash.
	const separator = "//\n"
	list := fmt.Sprintf("string_split(%s, %s)", quote.Text(strings.Join(paths, separator)), quote.Text(separator))
	// A bare path would be a glob, and a directory named k=v would override the column k. Other
	// writers leave NaN out of a column's maximum, although NaN > 100 in DuckDB.
	return "read_parquet(list_transform(" + list + ", lambda path: {filename: path}), hive_partitioning = false, can_have_nan = true)"
}

func physicalName(i int) string { return fmt.Sprintf(`"%s%d"`, types.Hidden, i) }

// perFile returns an expression with a constant for each of the group's files.
func (g *group) perFile(constant func(scanplan.File) string) string {
	values := make([]string, len(g.files))
	for i, file := range g.files {
		values[i] = constant(file)
	}
	if !slices.ContainsFunc(values, func(value string) bool { return value != values[0] }) {
		return values[0]
	}
	return "[" + strings.Join(values, ", ") + "][CAST(file_index AS BIGINT) + 1]"
}

func (g *group) selectList(target *Target) (columns []string, err error) {
	stored, err := g.layout.Identified(g.table.Metadata.NameMapping)
	if err != nil {
		return nil, err
	}
	for _, field := range g.table.Schema.Fields() {
		expr, err := g.field(field, stored, physicalName, 0)
		if err != nil {
			return nil, err
		}
		columns = append(columns, expr+" AS "+quote.Name(field.Name))
	}
	if target == nil {
		return columns, nil
	}
	rowID, sequence := "NULL", "NULL"
	if target.HasLineage() {
		rowID = inherit(stored, iceberg.RowIDFieldID, "file_row_number + CAST("+g.perFile(firstRowID)+" AS BIGINT)")
		sequence = inherit(stored, iceberg.LastUpdatedSequenceNumberFieldID, g.perFile(sequenceNumber))
	}
	for i, expr := range []string{g.fileNumbers(target), "file_row_number", rowID, sequence} {
		column := target.hiddenColumns()[i]
		columns = append(columns, types.Cast(expr, column.Type)+" AS "+quote.Name(column.Name))
	}
	return columns, nil
}

func (g *group) fileNumbers(target *Target) string {
	first, consecutive := target.number(g.files[0]), true
	for i, file := range g.files {
		consecutive = target.number(file) == first+i && consecutive
	}
	if consecutive {
		return fmt.Sprint("file_index + ", first)
	}
	return g.perFile(func(file scanplan.File) string { return fmt.Sprint(target.number(file)) })
}

func firstRowID(file scanplan.File) string {
	if file.FirstRowID == nil {
		return "NULL"
	}
	return fmt.Sprint(*file.FirstRowID)
}

func sequenceNumber(file scanplan.File) string { return fmt.Sprint(file.SequenceNumber) }

// inherit reads a lineage column, which takes its value from the manifest where the file has none.
func inherit(stored []footer.Column, id int, inherited string) string {
	if i := slices.IndexFunc(stored, func(c footer.Column) bool { return c.ID == id }); i >= 0 {
		return "coalesce(" + physicalName(i) + ", " + inherited + ")"
	}
	return inherited
}
