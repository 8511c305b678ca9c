package deletes

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table/dv"
	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/parquet/footer"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/scanplan"
)

// The ids of a position delete file's columns.
const (
	PathField     = 2147483546
	positionField = 2147483545
)

// Mark is deleted positions of one data file. They take the place of those of its Deletes that apply to it alone.
type Mark struct {
	File      scanplan.File
	Positions *Positions
}

// A new position delete file takes in an earlier one that has at most absorbedRows, or is not absorbRatio times larger.
const (
	absorbedRows = 256
	absorbRatio  = 8
)

// Extend returns the mark that adds positions to a data file's position deletes. One file for all of them would be
// written again by every change, and a file for each change would have to be read by every scan. So they are merged in tiers.
func (r *Reader) Extend(ctx context.Context, store storage.Store, data scanplan.File, added *Positions) (Mark, error) {
	own := slices.DeleteFunc(slices.Clone(data.Deletes), func(d scanplan.DeleteFile) bool { return d.DataFile == "" })
	slices.SortStableFunc(own, func(a, b scanplan.DeleteFile) int { return cmp.Compare(a.Rows, b.Rows) })
	rows := added.Cardinality()
	data.Deletes = nil
	for _, earlier := range own {
		if earlier.Rows <= absorbedRows || earlier.Rows <= absorbRatio*rows {
			data.Deletes, rows = append(data.Deletes, earlier), rows+earlier.Rows
		}
	}
	positions, err := r.ByPosition(ctx, store, data)
	if err == nil {
		positions.Or(added)
	}
	return Mark{data, positions}, err
}

// Write stores the marks durably, as what the table's format version calls for. Each data file gets
// deletes of its own, so that they can replace its earlier ones and leave the table with it.
func Write(ctx context.Context, table *catalog.Table, scratch string, marks []Mark) ([]iceberg.DataFile, error) {
	write, suffix := writePositions, "-deletes.parquet"
	if table.Metadata.Version() >= 3 {
		write, suffix = writeVector, "-deletes.puffin"
	}
	dir, err := os.MkdirTemp(scratch, "deletes-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	files, paths := make([]iceberg.DataFile, len(marks)), make([]string, len(marks))
	for i, mark := range marks {
		paths[i] = filepath.Join(dir, uuid.NewString()+suffix)
		if files[i], err = write(table, paths[i], mark); err != nil {
			return nil, err
		}
	}
	if err := table.Store.Import(ctx, paths, catalog.DataLocation(table)); err != nil {
		catalog.Discard(table.Store, files)
		return nil, err
	}
	return files, nil
}

func partitionOf(table *catalog.Table, data scanplan.File) (*iceberg.PartitionSpec, map[int]any) {
	spec, values := table.Metadata.PartitionSpecByID(data.SpecID), map[int]any{}
	for i, field := range spec.Fields() {
		values[field.FieldID] = nil
		if data.Partition[i] != nil {
			values[field.FieldID] = data.Partition[i].Any()
		}
	}
	return spec, values
}

// scratchFile is a store as iceberg-go's writer of vectors asks for it. That only calls WriteFile, once.
type scratchFile struct {
	iceio.WriteFileIO
	path string
}

func (f scratchFile) WriteFile(_ string, data []byte) error { return os.WriteFile(f.path, data, 0o666) }

// writeVector gives the vector a Puffin file to itself. When DuckDB replaces a vector, it drops all others in the same file.
func writeVector(table *catalog.Table, path string, mark Mark) (iceberg.DataFile, error) {
	spec, partition := partitionOf(table, mark.File)
	writer := dv.NewDVWriter(scratchFile{path: path}, func(int32) *iceberg.PartitionSpec { return spec })
	writer.Load(mark.File.Path, mark.Positions, int32(mark.File.SpecID), partition)
	files, err := writer.Flush(context.Background(), catalog.DataLocation(table)+"/"+filepath.Base(path))
	if err != nil {
		return nil, err
	}
	return files[0], nil
}

func writePositions(table *catalog.Table, path string, mark Mark) (iceberg.DataFile, error) {
	data, err := Encode(map[string]*Positions{mark.File.Path: mark.Positions})
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(path, data, 0o666); err != nil {
		return nil, err
	}
	spec, partition := partitionOf(table, mark.File)
	builder, err := iceberg.NewDataFileBuilder(*spec, iceberg.EntryContentPosDeletes, catalog.DataLocation(table)+"/"+filepath.Base(path),
		iceberg.ParquetFile, partition, nil, nil, mark.Positions.Cardinality(), int64(len(data)))
	if err != nil {
		return nil, err
	}
	// Equal bounds on the path are how older readers tell that the file concerns one data file.
	bounds := map[int][]byte{PathField: []byte(mark.File.Path)}
	return builder.ReferencedDataFile(mark.File.Path).LowerBoundValues(bounds).UpperBoundValues(bounds).Build(), nil
}

// Encode returns a position delete file for the positions of some data files, by path.
func Encode(byFile map[string]*Positions) ([]byte, error) {
	required := parquet.Repetitions.Required
	root := schema.MustGroup(schema.NewGroupNode("table", required, schema.FieldList{
		schema.MustPrimitive(schema.NewPrimitiveNodeLogical("file_path", required, schema.StringLogicalType{}, parquet.Types.ByteArray, -1, PathField)),
		schema.NewInt64Node("pos", required, positionField),
	}, -1))
	var out bytes.Buffer
	writer := file.NewParquetWriter(&out, root, file.WithWriterProps(parquet.NewWriterProperties(
		parquet.WithCompression(compress.Codecs.Zstd), parquet.WithDictionaryFor("pos", false))))
	group, err := writer.AppendBufferedRowGroupChecked()
	if err != nil {
		return nil, err
	}
	pathColumn, pathErr := group.Column(0)
	positionColumn, positionErr := group.Column(1)
	if err := errors.Join(pathErr, positionErr); err != nil {
		return nil, err
	}
	for _, dataFile := range slices.Sorted(maps.Keys(byFile)) {
		positions := make([]int64, 0, byFile[dataFile].Cardinality())
		for position := range byFile[dataFile].Positions() {
			positions = append(positions, int64(position))
		}
		paths := slices.Repeat([]parquet.ByteArray{parquet.ByteArray(dataFile)}, min(len(positions), batchRows))
		for batch := range slices.Chunk(positions, batchRows) {
			_, pathErr := pathColumn.(*file.ByteArrayColumnChunkWriter).WriteBatch(paths[:len(batch)], nil, nil)
			_, positionErr := positionColumn.(*file.Int64ColumnChunkWriter).WriteBatch(batch, nil, nil)
			if err := errors.Join(pathErr, positionErr); err != nil {
				return nil, err
			}
		}
	}
	if err := errors.Join(group.Close(), writer.Close()); err != nil {
		return nil, err
	}
	return footer.SealBytes(out.Bytes())
}
