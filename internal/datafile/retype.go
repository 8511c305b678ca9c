package datafile

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/types"
)

// retype rewrites a file whose table has a type that DuckDB cannot write: fixed(L), which it
// stores as plain binary, or geography, which it labels geometry. Other engines refuse both.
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
	retyped, err := retypeNode(reader.MetaData().Schema.Root(), iceSchema)
	if err != nil {
		return err
	}
	out, err := os.Create(path + ".retyped")
	if err != nil {
		return err
	}
	properties := parquet.NewWriterProperties(parquet.WithCompression(compression))
	writer := file.NewParquetWriter(out, retyped.(*schema.GroupNode), file.WithWriterProps(properties))
	for i := 0; i < reader.NumRowGroups() && err == nil; i++ {
		err = copyRowGroup(reader.RowGroup(i), writer)
	}
	if err := errors.Join(err, writer.Close()); err != nil {
		return err
	}
	return os.Rename(out.Name(), path)
}

func needsRetyping(t iceberg.Type) bool {
	switch t.(type) {
	case iceberg.FixedType, iceberg.GeographyType:
		return true
	}
	return false
}

func retypeNode(node schema.Node, iceSchema *iceberg.Schema) (_ schema.Node, err error) {
	name, repetition, id := node.Name(), node.RepetitionType(), node.FieldID()
	if group, ok := node.(*schema.GroupNode); ok {
		parts := make(schema.FieldList, group.NumFields())
		for i := range parts {
			if parts[i], err = retypeNode(group.Field(i), iceSchema); err != nil {
				return nil, err
			}
		}
		if group.LogicalType().IsNone() {
			return schema.NewGroupNode(name, repetition, parts, id)
		}
		return schema.NewGroupNodeLogical(name, repetition, parts, group.LogicalType(), id)
	}
	switch t, _ := iceSchema.FindTypeByID(int(id)); t := t.(type) {
	case iceberg.FixedType:
		return schema.NewFixedLenByteArrayNode(name, repetition, int32(t.Len()), id), nil
	case iceberg.GeographyType:
		return schema.NewPrimitiveNodeLogical(name, repetition, schema.GeographyLogicalType{}, parquet.Types.ByteArray, -1, id)
	}
	return node, nil
}

func copyRowGroup(from *file.RowGroupReader, into *file.Writer) error {
	to, err := into.AppendRowGroupChecked()
	if err != nil {
		return err
	}
	for i := range from.NumColumns() {
		reader, err := from.Column(i)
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
	case *file.BooleanColumnChunkWriter:
		return copyValues(reader, w.WriteBatch)
	case *file.Int32ColumnChunkWriter:
		return copyValues(reader, w.WriteBatch)
	case *file.Int64ColumnChunkWriter:
		return copyValues(reader, w.WriteBatch)
	case *file.Float32ColumnChunkWriter:
		return copyValues(reader, w.WriteBatch)
	case *file.Float64ColumnChunkWriter:
		return copyValues(reader, w.WriteBatch)
	case *file.ByteArrayColumnChunkWriter:
		return copyValues(reader, w.WriteBatch)
	case *file.FixedLenByteArrayColumnChunkWriter:
		if reader.Type() == parquet.Types.FixedLenByteArray {
			return copyValues(reader, w.WriteBatch)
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
