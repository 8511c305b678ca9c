package deletes

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/scanplan"
)

func TestPositionDeletesAreReadByIDAndElseByName(t *testing.T) {
	required := parquet.Repetitions.Required
	for _, columns := range []schema.FieldList{
		{schema.NewByteArrayNode("path", required, PathField), schema.NewInt64Node("position", required, positionField)},
		{schema.NewByteArrayNode("file_path", required, -1), schema.NewInt64Node("pos", required, -1)},
	} {
		out, err := os.Create(filepath.Join(t.TempDir(), "deletes.parquet"))
		require.NoError(t, err)
		writer := file.NewParquetWriter(out, schema.MustGroup(schema.NewGroupNode("table", required, columns, -1)))
		group, err := writer.AppendRowGroupChecked()
		require.NoError(t, err)
		paths, err := group.NextColumn()
		require.NoError(t, err)
		_, err = paths.(*file.ByteArrayColumnChunkWriter).WriteBatch([]parquet.ByteArray{[]byte("data")}, nil, nil)
		require.NoError(t, err)
		positions, err := group.NextColumn()
		require.NoError(t, err)
		_, err = positions.(*file.Int64ColumnChunkWriter).WriteBatch([]int64{7}, nil, nil)
		require.NoError(t, err)
		require.NoError(t, writer.Close())

		byFile, err := Read(storage.Store{}, scanplan.DeleteFile{Content: scanplan.Content{Path: out.Name(), Format: iceberg.ParquetFile}})
		require.NoError(t, err)
		require.True(t, byFile["data"].Contains(7))
	}
}
