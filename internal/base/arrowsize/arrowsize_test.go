package arrowsize_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/arrowsize"
)

func TestSplitFindsTextInEveryLayout(t *testing.T) {
	const rows, width = 64, 1000
	text := arrow.BinaryTypes.String
	for _, c := range []struct {
		dataType arrow.DataType
		format   string
	}{
		{text, "%q"},
		{arrow.BinaryTypes.LargeString, "%q"},
		{arrow.BinaryTypes.StringView, "%q"},
		{&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: text}, "%q"},
		{arrow.RunEndEncodedOf(arrow.PrimitiveTypes.Int32, text), "%q"},
		{arrow.ListOf(text), "[%q]"},
		{arrow.ListViewOf(text), "[%q]"},
		{arrow.FixedSizeListOf(1, text), "[%q]"},
		{arrow.MapOf(text, text), `[{"key": "k", "value": %q}]`},
		{arrow.StructOf(arrow.Field{Name: "a", Type: text}), `{"a": %q}`},
	} {
		t.Run(c.dataType.String(), func(t *testing.T) {
			value := fmt.Sprintf(c.format, strings.Repeat("x", width))
			column, _, err := array.FromJSON(memory.DefaultAllocator, c.dataType, strings.NewReader("["+strings.Repeat(value+",", rows-1)+value+"]"))
			require.NoError(t, err)
			batch := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{{Name: "v", Type: c.dataType}}, nil), []arrow.Array{column}, rows)
			for maxBytes, wanted := range map[int64]int64{1: 1, 10 * width: 8, 100 * width: rows} {
				var total int64
				require.NoError(t, arrowsize.Split(batch, maxBytes, func(part arrow.RecordBatch) error {
					defer part.Release()
					require.Equal(t, wanted, part.NumRows())
					total += part.NumRows()
					return nil
				}))
				require.EqualValues(t, rows, total)
			}
		})
	}
}
