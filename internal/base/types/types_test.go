package types_test

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// TestScripts runs the scripts in testdata, each of which describes its commands. With -rewrite, it updates their outputs.
// Each line of input is a case: a type, or a value and a type with " -> " between them.
func TestScripts(t *testing.T) {
	require.NoError(t, duckdb.With(duckdb.Config{Threads: 1, MemoryLimit: 256 << 20}, func(conn *duckdb.Conn) error {
		_, err := conn.Exec(t.Context(), "SET TimeZone = 'UTC'", nil)
		require.NoError(t, err)
		datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
			datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
				var out strings.Builder
				for line := range strings.SplitSeq(d.Input, "\n") {
					result, err := script{t, conn, d}.run(line)
					if err != nil {
						result = fmt.Sprintf("error (%s): %v", fault.KindOf(err), err)
					}
					fmt.Fprintln(&out, result)
				}
				return out.String()
			})
		})
		return nil
	}))
}

type script struct {
	*testing.T
	conn *duckdb.Conn
	d    *datadriven.TestData
}

func (s script) run(line string) (string, error) {
	switch s.d.Cmd {
	case "iceberg":
		return s.toIceberg(line)
	case "arrow":
		return s.toArrow(line)
	}
	value, target, _ := strings.Cut(line, " -> ")
	field := s.field(target)
	switch s.d.Cmd {
	case "convert", "convert-sql":
		return s.convert(value, field)
	case "promote":
		return fmt.Sprint(types.Promotes(s.field(value).Type, field.Type)), nil
	case "literal":
		return s.literal(types.Cast(value, types.Of(field.Type)), field.Type)
	}
	require.Equal(s, "bound", s.d.Cmd)
	data, err := hex.DecodeString(value)
	if literal := types.FromBound(data, field.Type); literal != nil {
		return types.Text(literal, field.Type), err
	}
	return "unknown", err
}

// column reads a type as CREATE TABLE does.
func (s script) column(definition string) types.Column {
	statements, err := syntax.Parse(s.conn, "CREATE TABLE t (c "+definition+")")
	require.NoError(s, err)
	return statements[0].Node.(*syntax.CreateTable).Columns[0]
}

func (s script) field(definition string) iceberg.NestedField {
	field, err := (&types.SchemaBuilder{FormatVersion: 3}).Field(s.column(definition))
	require.NoError(s, err)
	return field
}

// source returns a query whose column v has a value, and the value's type.
func (s script) source(value string) (string, types.SQL) {
	query := "SELECT " + value + " AS v"
	columns, err := s.conn.Columns(s.Context(), query, nil)
	require.NoError(s, err)
	return query, columns[0].Type
}

func (s script) evaluate(query string) (string, error) {
	rows, err := s.conn.Strings(s.Context(), query, nil)
	if err != nil {
		return "", err
	} else if !rows[0][0].Valid {
		return "NULL", nil
	}
	return rows[0][0].String, nil
}

func (s script) toIceberg(definition string) (string, error) {
	builder := types.SchemaBuilder{Inferred: s.d.HasArg("inferred")}
	s.d.ScanArgs(s.T, "version", &builder.FormatVersion)
	field, err := builder.Field(s.column(definition))
	if err != nil {
		return "", err
	}
	return spell(field.Type) + " -> " + types.Declared(field.Type), nil
}

// spell gives a nested type with the ids of its fields.
func spell(t iceberg.Type) string {
	var parts []string
	for _, field := range types.Children(t) {
		part := fmt.Sprintf("%d: %s %s", field.ID, field.Name, spell(field.Type))
		if field.Required {
			part += " required"
		}
		parts = append(parts, part)
	}
	if parts == nil {
		return t.String()
	}
	return t.Type() + "<" + strings.Join(parts, ", ") + ">"
}

func (s script) toArrow(definition string) (string, error) {
	_, from := s.source("NULL::" + definition)
	sent := types.WithStandIns(from, types.StandIns{HugeInt: types.HugeIntAsNumber, Variant: "JSON"})
	rows, err := s.conn.Query(s.Context(), "SELECT NULL::"+sent, nil)
	if err != nil {
		return "", err
	}
	defer rows.Release()
	return fmt.Sprint(sent, " -> ", rows.Schema().Field(0).Type), nil
}

func (s script) convert(value string, field iceberg.NestedField) (string, error) {
	source, from := s.source(value)
	rounding := types.Round
	if s.d.HasArg("exact") {
		rounding = types.Exact
	}
	sql, err := types.Convert("v", from, field, rounding)
	if err != nil || s.d.Cmd == "convert-sql" {
		return sql, err
	}
	return s.evaluate(fmt.Sprintf("SELECT %s FROM (SELECT %s AS w FROM (%s))", types.Check("w", field), sql, source))
}

// literal takes a value from DuckDB to Iceberg, and requires that it comes back the same as a constant and as a default.
func (s script) literal(value string, t iceberg.Type) (string, error) {
	text, err := s.evaluate("SELECT " + types.Portable(types.Stored(value, t), t))
	require.NoError(s, err)
	literal, err := types.ParsePortable(text, t)
	require.NoError(s, err)
	requireSame := func(sql string) {
		same, err := s.evaluate(fmt.Sprintf("SELECT %s::VARCHAR = %s::VARCHAR", value, sql))
		require.NoError(s, err)
		require.Equal(s, "true", same, "%s came back as %s", value, sql)
	}
	shown := fmt.Sprintf("stored %s; constant %s; ", text, types.Constant(literal, t))
	requireSame(types.Constant(literal, t))
	stored, err := types.DefaultOf(literal, t)
	if err != nil {
		return shown + err.Error(), nil //nolint:nilerr // The refusal is part of the output.
	}
	sql, err := types.Default(stored, t)
	require.NoError(s, err)
	requireSame(sql)
	metadata, err := json.Marshal(map[string]any{"write-default": stored})
	return shown + string(types.Expose(metadata)), err
}
