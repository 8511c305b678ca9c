package writer

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/parquet/footer"
)

// retype mends the columns that DuckDB cannot write as Iceberg's spec has them: fixed(L), which it stores as plain
// binary; geography, which it labels geometry; and a decimal of over 18 digits, to which it always gives 16 bytes.
// Those columns are encoded again in a file of their own, and then take the place of DuckDB's.
func retype(path string, iceSchema *iceberg.Schema, codec string) error {
	root := iceSchema.AsStruct()
	if !types.Contains(&root, needsRetyping) {
		return nil
	}
	var compression compress.Compression
	if err := compression.UnmarshalText([]byte(strings.ToUpper(codec))); err != nil {
		return err
	}
	reader, err := file.OpenParquetFile(path, false)
	if err != nil {
		return err
	}
	defer reader.Close()
	stored := reader.MetaData().Schema
	retyped, err := retypeNode(stored.Root(), iceSchema)
	if err != nil || retyped == nil {
		return err
	}
	var leaves []int
	properties := []parquet.WriterProperty{parquet.WithCompression(compression)}
	if compression == compress.Codecs.Zstd {
		properties = append(properties, parquet.WithCompressionLevel(defaultZstdLevel))
	}
	for i := range stored.NumColumns() {
		if t, _ := iceSchema.FindTypeByID(int(stored.Column(i).SchemaNode().FieldID())); needsRetyping(t) {
			// DuckDB has already found out whether a dictionary pays.
			first, err := reader.MetaData().RowGroup(0).ColumnChunk(i)
			if err != nil {
				return err
			}
			leaves, properties = append(leaves, i), append(properties, parquet.WithDictionaryFor(stored.Column(i).Path(), first.HasDictionaryPage()))
		}
	}
	out, err := os.Create(path + ".retyped")
	if err != nil {
		return err
	}
	defer os.Remove(out.Name())
	writer := file.NewParquetWriter(out, retyped.(*schema.GroupNode), file.WithWriterProps(parquet.NewWriterProperties(properties...)))
	for i := 0; i < reader.NumRowGroups() && err == nil; i++ {
		err = copyRowGroup(reader.RowGroup(i), leaves, writer)
	}
	if err := errors.Join(err, writer.Close()); err != nil {
		return err
	}
	return footer.ReplaceColumns(path, leaves, out.Name())
}

func needsRetyping(t iceberg.Type) bool {
	switch t := t.(type) {
	case iceberg.FixedType, iceberg.GeographyType:
		return true
	case iceberg.DecimalType:
		return t.Precision() > 18 && decimalBytes(t) < 16
	}
	return false
}

// decimalBytes returns the fewest bytes that hold every value of a type, with its sign.
func decimalBytes(t iceberg.DecimalType) int {
	return int(math.Ceil((float64(t.Precision())*math.Log2(10) + 1) / 8))
}

// retypeNode returns a node with only the leaves that need retyping, or nil if it has none. The groups above them
// stay, so that their values keep their definition and repetition levels.
func retypeNode(node schema.Node, iceSchema *iceberg.Schema) (schema.Node, error) {
	name, repetition, id := node.Name(), node.RepetitionType(), node.FieldID()
	if group, ok := node.(*schema.GroupNode); ok {
		var parts schema.FieldList
		for i := range group.NumFields() {
			part, err := retypeNode(group.Field(i), iceSchema)
			if err != nil {
				return nil, err
			} else if part != nil {
				parts = append(parts, part)
			}
		}
		if parts == nil {
			return nil, nil
		}
		return schema.NewGroupNode(name, repetition, parts, id)
	}
	t, _ := iceSchema.FindTypeByID(int(id))
	if !needsRetyping(t) {
		return nil, nil
	}
	switch t := t.(type) {
	case iceberg.FixedType:
		return schema.NewFixedLenByteArrayNode(name, repetition, int32(t.Len()), id), nil
	case iceberg.DecimalType:
		return schema.NewPrimitiveNodeLogical(name, repetition, node.LogicalType(), parquet.Types.FixedLenByteArray, decimalBytes(t), id)
	}
	return schema.NewPrimitiveNodeLogical(name, repetition, schema.GeographyLogicalType{}, parquet.Types.ByteArray, -1, id)
}

func copyRowGroup(from *file.RowGroupReader, leaves []int, into *file.Writer) error {
	to, err := into.AppendRowGroupChecked()
	if err != nil {
		return err
	}
	for _, leaf := range leaves {
		reader, err := from.Column(leaf)
		if err != nil {
			return err
		}
		writer, err := to.NextColumn()
		if err != nil {
			return err
		}
		if err := errors.Join(copyChunk(reader, writer), writer.Close()); err != nil {
			return err
		}
	}
	return to.Close()
}

func copyChunk(reader file.ColumnChunkReader, writer file.ColumnChunkWriter) error {
	switch w := writer.(type) {
	case *file.ByteArrayColumnChunkWriter:
		return copyValues(reader, w.WriteBatch)
	case *file.FixedLenByteArrayColumnChunkWriter:
		if reader.Type() == parquet.Types.FixedLenByteArray {
			length := w.Descr().TypeLength()
			return copyValues(reader, func(values []parquet.FixedLenByteArray, definitions, repetitions []int16) (int64, error) {
				for i, value := range values {
					values[i] = value[len(value)-length:] // The bytes before only repeat a decimal's sign.
				}
				return w.WriteBatch(values, definitions, repetitions)
			})
		}
		return copyValues(reader, func(values []parquet.ByteArray, definitions, repetitions []int16) (int64, error) {
			fixed := make([]parquet.FixedLenByteArray, len(values))
			for i, value := range values {
				fixed[i] = parquet.FixedLenByteArray(value)
			}
			return w.WriteBatch(fixed, definitions, repetitions)
		})
	}
	return fmt.Errorf("cannot copy a Parquet column of type %s", writer.Type())
}

func copyValues[T any](column file.ColumnChunkReader, write func(values []T, definitions, repetitions []int16) (int64, error)) error {
	const batch = 8192
	reader := column.(interface {
		ReadBatch(size int64, values []T, definitions, repetitions []int16) (levels int64, count int, err error)
	})
	definitions, repetitions := make([]int16, batch), make([]int16, batch)
	for column.HasNext() {
		values := make([]T, batch)
		levels, count, err := reader.ReadBatch(batch, values, definitions, repetitions)
		if err != nil {
			return err
		}
		if _, err := write(values[:count], definitions[:levels], repetitions[:levels]); err != nil {
			return err
		}
	}
	return column.Err()
}
