package spark

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/ddl"
	"github.com/flightlake/flightlake/internal/exec/dml"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

const (
	// stagingSchema holds sources while they are merged. Through the catalog, Spark needs no other way to the files.
	stagingSchema = "flightlake_staging"
	// abandonedAfter is when a staging table or a branch is taken for what a crash has left.
	abandonedAfter = 7 * 24 * time.Hour
	workPrefix     = "flightlake_spark_"
)

// newWorkName names a merge's branch and its staging table, and says when they were made.
func newWorkName() string {
	return fmt.Sprint(workPrefix, time.Now().Unix(), "_", strings.ToLower(rand.Text()[:10]))
}

func isAbandoned(workName string) bool {
	var seconds int64
	digits, _, _ := strings.Cut(strings.TrimPrefix(workName, workPrefix), "_")
	_, err := fmt.Sscan(digits, &seconds)
	return strings.HasPrefix(workName, workPrefix) && err == nil && time.Since(time.Unix(seconds, 0)) > abandonedAfter
}

func tableName(ident catalog.Ident, suffix ...string) string {
	return name(append([]string{catalog.Name, ident.Schema, ident.Name}, suffix...)...)
}

// stage evaluates a source once, into a table with the target's types, unless it is a snapshot already. It returns Spark's query for the rows.
func (m *merge) stage(ctx context.Context, s source, target *catalog.Table, supplied map[string]string) (string, error) {
	var columns []types.Column
	var items []string
	for _, column := range s.columns {
		field := iceberg.NestedField{Name: column.Name, Type: iceberg.StringType{}}
		if stored, ok := supplied[column.Name]; ok {
			field, _ = target.Schema.FindFieldByName(stored)
		} else if column.Type.Kind != types.Null {
			fields, err := (&types.SchemaBuilder{Inferred: true}).Fields([]types.Column{column})
			if err != nil {
				return "", err
			}
			field = fields[0]
		}
		value, err := typeName(types.Of(field.Type)) // For its error.
		alias := name(column.Name)
		if err == nil && s.here == "" {
			value, err = convert(column.Name, alias, column.Type, types.Of(field.Type), 0)
		} else if err == nil {
			value, err = types.Convert(quote.Name(column.Name), column.Type, field, s.here != "FROM input()")
			alias = quote.Name(column.Name)
		}
		if err != nil {
			return "", fmt.Errorf("column %q: %w", column.Name, err)
		}
		columns, items = append(columns, types.Column{Name: column.Name, Type: types.Of(field.Type)}), append(items, value+" AS "+alias)
	}
	m.columns = columns
	rows := "SELECT " + strings.Join(items, ", ") + " FROM (" + s.here + s.there + "\n)"
	if s.pinned {
		return rows, nil
	}
	ident := catalog.Ident{Schema: stagingSchema, Name: m.work}
	query := syntax.UserSQL(rows)
	if s.here == "" {
		query = syntax.UserSQL(types.NoRows(columns))
	}
	if err := m.prepareStaging(ctx); err != nil {
		return "", err
	}
	m.staged = true
	stager := m.User // A view is read with the user's rights.
	if stager.Schemas = maps.Clone(stager.Schemas); stager.Schemas != nil {
		stager.Schemas[stagingSchema] = auth.Writer
	}
	err := m.Transact(ctx, stager, func(r *dml.Runner) error { return createStaging(ctx, r, ident, query) })
	if err == nil && s.here == "" {
		err = m.Session.exec(ctx, "INSERT INTO "+tableName(ident)+" "+rows)
	}
	return "SELECT * FROM " + tableName(ident), err
}

// createStaging stores a query's rows in a staging table. It replaces what an earlier attempt has left there.
func createStaging(ctx context.Context, r *dml.Runner, ident catalog.Ident, query syntax.UserSQL) error {
	create := &syntax.CreateTable{Table: syntax.Name{ident.Schema, ident.Name}, Properties: map[string]string{"flightlake.upkeep": "off"}}
	create.Query, create.Replace = query, true
	set, err := r.CreateTable(ctx, create)
	if err == nil {
		_, err = r.Write(ctx, set)
	}
	return err
}

// prepareStaging makes the schema, and drops the tables that crashes have left in it.
func (m *merge) prepareStaging(ctx context.Context) error {
	err := m.Transact(ctx, auth.Owner, func(r *dml.Runner) error {
		if err := ddl.CreateSchema(ctx, r.Planner, &syntax.CreateSchema{Schema: syntax.Name{stagingSchema}, IfNotExists: true}); err != nil {
			return err
		}
		tables, err := r.Txn.Tables(ctx, stagingSchema)
		for _, table := range tables {
			if isAbandoned(table) {
				err = cmp.Or(err, purge(ctx, r, catalog.Ident{Schema: stagingSchema, Name: table}))
			}
		}
		return err
	})
	if errors.Is(err, fault.Conflict) || errors.Is(err, fault.AlreadyExists) { // Another merge has just done so.
		return nil
	}
	return err
}

func purge(ctx context.Context, r *dml.Runner, table catalog.Ident) error {
	_, err := ddl.DropTable(ctx, r.Planner, &syntax.DropTable{Tables: []syntax.Name{{table.Schema, table.Name}}, IfExists: true, Purge: true})
	return err
}
