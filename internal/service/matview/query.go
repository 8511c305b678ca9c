package matview

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/sql/gate"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// The names by which generated SQL knows the view's query, and its rows in the types of the view's table.
const (
	queryName  = types.Hidden + "query"
	resultName = types.Hidden + "result"
)

// names is the bind.Names for those.
func (f *refresh) names(name string) (*bind.Named, error) {
	v := f.view
	switch name {
	case queryName:
		return &bind.Named{View: &bind.StoredView{
			Name: v.Ident, Schema: v.Definition.Schema, SearchPath: v.SearchPath,
			SQL: syntax.UserSQL(v.SQL), Columns: v.Columns, SourceColumns: v.SourceColumns,
		}}, nil
	case resultName:
		const placeholder = "\x00"
		converted, err := asStored(placeholder, f.columns, v.Table.Schema.Fields())
		return &bind.Named{
			Query: syntax.Name{queryName}.Rows(), Names: f.names, Finish: func(sql string) string { return strings.Replace(converted, placeholder, sql, 1) },
		}, err
	}
	return nil, nil
}

// asStored returns the rows of a query, which has some columns, as the fields in the same places.
func asStored(query string, columns []types.Column, fields []iceberg.NestedField) (string, error) {
	numbered := make([]string, len(columns))
	for i := range numbered {
		numbered[i] = types.Numbered(i)
	}
	return types.Assign(fmt.Sprintf("FROM (%s) AS source(%s)", query, quote.Names(numbered)), columns, types.FieldNames(fields), fields, types.Round)
}

// bind binds the view's query, and so chooses its sources.
func (f *refresh) bind(ctx context.Context) (err error) {
	for agreed := false; !agreed; {
		if f.query, err = f.Planner.Bind(ctx, syntax.Name{queryName}.Rows(), bind.Options{Names: f.names}); err != nil {
			return err
		}
		if agreed, err = f.sources.agree(ctx); err != nil {
			return err
		}
	}
	if f.columns, err = f.Conn.Columns(ctx, f.query.SQL, nil); err != nil {
		return f.query.RestoreError(err)
	}
	varying, err := f.Conn.FirstVarying(ctx, f.query.Functions)
	if i := slices.IndexFunc(f.query.TableFunctions, gate.ReadsOutside); i >= 0 {
		varying = f.query.TableFunctions[i]
	}
	if varying != "" {
		f.sources.varies = cmp.Or(f.sources.varies, "the query calls "+varying)
	}
	return err
}

// checkTypes refuses a query whose columns are no longer those of the view.
func (f *refresh) checkTypes() error {
	if !slices.Equal(types.FieldNames(f.view.Table.Schema.Fields()), f.view.Columns) || len(f.view.Types) != len(f.columns) {
		return fault.Invalid.Errorf("another engine has changed its columns; replace the view")
	}
	for i, column := range f.columns {
		if was := f.view.Types[i]; column.Type.Text != was {
			return fault.Invalid.Errorf("its column %q is %s, but its query now gives %s; replace the view", f.view.Columns[i], was, column.Type.Text)
		}
	}
	return nil
}
