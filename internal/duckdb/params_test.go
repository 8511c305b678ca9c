package duckdb

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
)

func TestPlainValuesAreThoseOfTheImport(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	for dataType, values := range map[arrow.DataType]string{
		arrow.Null:                    `[null]`,
		arrow.PrimitiveTypes.Int32:    `[0, -2147483648, 2147483647, null]`,
		arrow.PrimitiveTypes.Int64:    `[1, "-9223372036854775808", "9223372036854775807"]`,
		arrow.PrimitiveTypes.Float64:  `[-0.0, 1e300, "NaN", "-Inf"]`,
		arrow.PrimitiveTypes.Date32:   `["1970-01-01", "0001-01-01", "2024-02-29"]`,
		arrow.FixedWidthTypes.Boolean: `[true, false]`,
		arrow.BinaryTypes.String:      `["", "it's", "a\u0000é", null]`,
	} {
		column, _, err := array.FromJSON(memory.DefaultAllocator, dataType, strings.NewReader(values))
		require.NoError(t, err)
		batch := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{{Name: "v", Type: dataType, Nullable: true}}, nil), []arrow.Array{column}, -1)
		for i := range batch.NumRows() {
			plain, err := conn.Values(t.Context(), batch.NewSlice(i, i+1))
			require.NoError(t, err)
			imported, err := conn.importValues(t.Context(), batch.NewSlice(i, i+1))
			require.NoError(t, err)
			const shown = "SELECT typeof($1), $1::VARCHAR"
			require.Equal(t, row(t, conn, shown, Params{"1": imported[0]}), row(t, conn, shown, Params{"1": plain[0]}))
		}
	}
}

func TestADeferredBeginComesBeforeTheFirstOfSeveralStatements(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	const transaction = "SELECT txid_current()"
	conn.DeferBegin()
	conn.SkipBegin()
	require.NotEqual(t, row(t, conn, transaction, nil), row(t, conn, transaction, nil))
	require.NoError(t, conn.Restart(t.Context()))
	first := row(t, conn, transaction, nil)
	conn.SkipBegin()
	require.Equal(t, first, row(t, conn, transaction, nil))
}
