package restcatalog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/scanplan"
)

// sampleRows is enough to show that a writer hashes wrongly: each row has at least an even chance of showing it.
const sampleRows = 256

// fileCheck compares what a manifest says of one column with the data file.
type fileCheck struct {
	field int
	check func(entry iceberg.DataFile, rows *file.Reader, column int) error
}

// checkDuckDBFiles refuses data files that DuckDB has described wrongly, since no engine's filters would find their rows.
// DuckDB 1.5 hashes a UUID with its first bit flipped, and may add garbage to the bounds of a TIMESTAMP_NS.
// Files are opened only in tables that have either.
func (c *call) checkDuckDBFiles(t *catalog.Table, manifest iceberg.ManifestFile) error {
	if !strings.Contains(strings.ToLower(c.request.UserAgent()), "duckdb") || manifest.ManifestContent() != iceberg.ManifestContentData {
		return nil
	}
	checks := checksFor(t.Schema, t.Metadata.PartitionSpecByID(int(manifest.PartitionSpecID())))
	if len(checks) == 0 {
		return nil
	}
	for entry, err := range scanplan.Entries(t.Store.Until(c.ctx), manifest, true) {
		if err == nil && entry.Status() == iceberg.EntryStatusADDED {
			err = c.checkDataFile(t, entry.DataFile(), checks)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checksFor(schema *iceberg.Schema, spec *iceberg.PartitionSpec) (checks []fileCheck) {
	for _, path := range types.Leaves(schema.Fields()) {
		column := path.Field()
		switch types.Of(column.Type).Kind {
		case types.TimestampNS, types.TimestampTZNS:
			checks = append(checks, fileCheck{column.ID, checkBounds(column)})
		case types.UUID:
			if spec == nil {
				continue
			}
			for _, field := range spec.Fields() {
				if _, isBucket := field.Transform.(iceberg.BucketTransform); isBucket && field.SourceID() == column.ID {
					checks = append(checks, fileCheck{column.ID, checkBucket(column, field)})
				}
			}
		}
	}
	return checks
}

func (c *call) checkDataFile(t *catalog.Table, entry iceberg.DataFile, checks []fileCheck) (err error) {
	defer fault.Recover(&err)
	source, err := t.Store.Until(c.ctx).Open(entry.FilePath())
	if err != nil {
		return unreadable(err)
	}
	defer source.Close()
	rows, err := file.NewParquetReader(source)
	if err != nil {
		return unreadable(err)
	}
	for column := range rows.MetaData().Schema.NumColumns() {
		for _, each := range checks {
			if int(rows.MetaData().Schema.Column(column).SchemaNode().FieldID()) != each.field {
				continue
			}
			if err := each.check(entry, rows, column); err != nil {
				return fault.Invalid.Errorf("%w, so filters would miss rows of %s. Write these rows through flightlake", err, entry.FilePath())
			}
		}
	}
	return nil
}

func checkBounds(field iceberg.NestedField) func(iceberg.DataFile, *file.Reader, int) error {
	return func(entry iceberg.DataFile, rows *file.Reader, column int) error {
		lower, upper := entry.LowerBoundValues()[field.ID], entry.UpperBoundValues()[field.ID]
		for group := range rows.NumRowGroups() {
			chunk, err := rows.MetaData().RowGroup(group).ColumnChunk(column)
			if err != nil {
				return err
			}
			stated, err := chunk.Statistics()
			if err != nil {
				return err
			}
			if found, ok := stated.(*metadata.Int64Statistics); ok && found.HasMinMax() {
				if len(lower) == 8 && int64(binary.LittleEndian.Uint64(lower)) > found.Min() ||
					len(upper) == 8 && int64(binary.LittleEndian.Uint64(upper)) < found.Max() {
					return fmt.Errorf("DuckDB has given wrong bounds for the column %s", field.Name)
				}
			}
		}
		return nil
	}
}

func checkBucket(field iceberg.NestedField, partition iceberg.PartitionField) func(iceberg.DataFile, *file.Reader, int) error {
	return func(entry iceberg.DataFile, rows *file.Reader, column int) error {
		if rows.NumRowGroups() == 0 {
			return nil
		}
		stated, bucketErr := types.FromGo(entry.Partition()[partition.FieldID])
		chunk, err := rows.RowGroup(0).Column(column)
		if err = errors.Join(err, bucketErr); err != nil {
			return err
		}
		values := make([]parquet.FixedLenByteArray, sampleRows)
		_, count, err := chunk.(*file.FixedLenByteArrayColumnChunkReader).ReadBatch(sampleRows, values, make([]int16, sampleRows), nil)
		for _, value := range values[:count] {
			bucket := partition.Transform.Apply(iceberg.Optional[iceberg.Literal]{Valid: true, Val: iceberg.UUIDLiteral(uuid.UUID(value))})
			if stated == nil || bucket.Val.String() != stated.String() {
				return fmt.Errorf("DuckDB has put UUIDs of the column %s into the wrong bucket", field.Name)
			}
		}
		return err
	}
}
