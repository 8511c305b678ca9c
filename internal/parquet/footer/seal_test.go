package footer_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/parquet/footer"
)

// plainFile has a row group for each list of values, and no checksums.
func plainFile(t *testing.T, properties []parquet.WriterProperty, groups ...[]int64) []byte {
	required := parquet.Repetitions.Required
	root := schema.MustGroup(schema.NewGroupNode("table", required, schema.FieldList{schema.NewInt64Node("n", required, 1)}, -1))
	var out bytes.Buffer
	writer := file.NewParquetWriter(&out, root, file.WithWriterProps(parquet.NewWriterProperties(properties...)))
	for _, values := range groups {
		group, err := writer.AppendRowGroupChecked()
		require.NoError(t, err)
		column, err := group.NextColumn()
		require.NoError(t, err)
		_, err = column.(*file.Int64ColumnChunkWriter).WriteBatch(values, nil, nil)
		require.NoError(t, err)
		require.NoError(t, group.Close())
	}
	require.NoError(t, writer.Close())
	return out.Bytes()
}

func verify(t *testing.T, data []byte) (*footer.Footer, error) {
	return footer.Verify(t.Context(), bytes.NewReader(data), int64(len(data)))
}

func TestEveryFlippedBitOfASealedFileIsFound(t *testing.T) {
	indexed := []parquet.WriterProperty{parquet.WithPageIndexEnabled(true), parquet.WithBloomFilterEnabled(true), parquet.WithMaxBloomFilterBytes(32)}
	plain := plainFile(t, indexed, []int64{1, 2, 3}, []int64{4, 5})
	f, err := verify(t, plain)
	require.NoError(t, err)
	require.False(t, f.HasChecksums())

	sealed, err := footer.SealBytes(plain)
	require.NoError(t, err)
	f, err = verify(t, sealed)
	require.NoError(t, err)
	require.True(t, f.Sealed())
	again, err := footer.SealBytes(sealed)
	require.NoError(t, err)
	require.Equal(t, sealed, again)

	// This writer repeats each chunk's metadata after its pages, where nothing points to it.
	path := filepath.Join(t.TempDir(), "f.parquet")
	require.NoError(t, os.WriteFile(path, sealed, 0o666))
	chunks, err := footer.NewLayouts().Chunks(path, func() (*footer.Footer, error) { return footer.Read(path) })
	require.NoError(t, err)
	ranges := chunks.Ranges(footer.Reading{Columns: []int{0}, Last: 2})
	require.Len(t, ranges, 1+2*4, "the footer, and each group's pages, bloom filter and two indexes")
	for _, r := range ranges {
		for bit := 8 * r.Offset; bit < 8*(r.Offset+r.Length); bit++ {
			sealed[bit/8] ^= 1 << (bit % 8)
			_, err := verify(t, sealed)
			require.ErrorIs(t, err, fault.Damaged, "bit %d of %d", bit, 8*len(sealed))
			sealed[bit/8] ^= 1 << (bit % 8)
		}
	}
}

// lastGroupOf copies a file's last row group byte for byte to the start of a new file, as a writer that splices would.
func lastGroupOf(t *testing.T, data []byte) []byte {
	reader, err := file.NewParquetReader(bytes.NewReader(data))
	require.NoError(t, err)
	meta, err := reader.MetaData().Subset([]int{reader.NumRowGroups() - 1})
	require.NoError(t, err)
	chunk := meta.RowGroups[0].Columns[0].MetaData
	pages := data[chunk.DataPageOffset:][:chunk.TotalCompressedSize]
	chunk.DataPageOffset = int64(len("PAR1"))
	encoded, err := meta.Serialize(t.Context())
	require.NoError(t, err)
	return slices.Concat([]byte("PAR1"), pages, encoded, binary.LittleEndian.AppendUint32(nil, uint32(len(encoded))), []byte("PAR1"))
}

func TestACopiedChunkKeepsItsChecksum(t *testing.T) {
	const value = 0x1122334455667788
	original, err := footer.SealBytes(plainFile(t, []parquet.WriterProperty{parquet.WithDictionaryDefault(false), parquet.WithStats(false)}, []int64{1, 2, 3}, []int64{value}))
	require.NoError(t, err)
	for _, damaged := range []bool{false, true} {
		if damaged {
			original[bytes.Index(original, binary.LittleEndian.AppendUint64(nil, value))]++
		}
		copied := lastGroupOf(t, original)
		sealed, err := footer.SealBytes(copied)
		require.NoError(t, err)
		for _, data := range [][]byte{copied, sealed} {
			f, err := verify(t, data)
			if damaged {
				require.ErrorIs(t, err, fault.Damaged)
				continue
			}
			require.NoError(t, err)
			require.True(t, f.HasChecksums())
		}
	}
}
