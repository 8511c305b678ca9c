package footer

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/stretchr/testify/require"
)

// dictionaryFile returns a file without statistics, whose rows have some texts of one length in runs.
func dictionaryFile(t *testing.T, texts, length, run int) []byte {
	t.Helper()
	var values []parquet.ByteArray
	for i := range texts {
		values = append(values, slices.Repeat([]parquet.ByteArray{fmt.Appendf(nil, "%0*d", length, i)}, run)...)
	}
	column := schema.NewByteArrayNode("body", parquet.Repetitions.Required, 1)
	root := schema.MustGroup(schema.NewGroupNode("root", parquet.Repetitions.Required, schema.FieldList{column}, -1))
	var out bytes.Buffer
	writer := file.NewParquetWriter(&out, root, file.WithWriterProps(parquet.NewWriterProperties(parquet.WithStats(false))))
	group, err := writer.AppendRowGroupChecked()
	require.NoError(t, err)
	chunk, err := group.NextColumn()
	require.NoError(t, err)
	_, err = chunk.(*file.ByteArrayColumnChunkWriter).WriteBatch(values, nil, nil)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return out.Bytes()
}

func TestTheWidthOfADictionaryNeedsNoStatistics(t *testing.T) {
	widthOf := func(data []byte) int64 {
		f, err := parse(bytes.NewReader(data), int64(len(data)))
		require.NoError(t, err)
		return f.Width().Row
	}
	wide, narrow := dictionaryFile(t, 1, 400_000, 2048), dictionaryFile(t, 10_000, 40, 20)
	require.EqualValues(t, 512<<10, widthOf(wide))
	require.Zero(t, widthOf(narrow))

	// As in a remote file whose pages have yet to be downloaded.
	clear(wide[:100])
	clear(narrow[:100])
	require.Greater(t, widthOf(wide), int64(narrowRowBytes))
	require.Zero(t, widthOf(narrow))
}
