package maintain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/parquet/footer"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/writer"
)

// describeFiles returns the entries for the files that have rows.
func (a *adoption) describeFiles(ctx context.Context) (_ []iceberg.DataFile, err error) {
	t, added := a.table, make([]iceberg.DataFile, len(a.files))
	modes := writer.Modes(t)
	fields, spec, mapping, whole := t.Schema.Fields(), t.Metadata.PartitionSpec(), sync.OnceValue(t.Metadata.NameMapping), map[int]footer.Mode{}
	for id := range modes {
		whole[id] = footer.Mode{Counts: true, Bounds: true}
	}
	describe := func(file *external) (iceberg.DataFile, error) {
		columns, err := file.layout.Identified(mapping)
		if err != nil {
			return nil, err
		}
		exact, exactErr := file.footer.Metrics(t.Schema, columns, whole)
		metrics, metricsErr := file.footer.Metrics(t.Schema, columns, modes)
		partition, partitionErr := a.partitionOf(file, spec, fields, exact)
		if err := cmp.Or(exactErr, metricsErr, checkRequired(fields, exact), partitionErr); err != nil {
			return nil, err
		}
		builder, err := writer.Describe(spec, storage.Location(file.path), partition, file.footer, metrics)
		if err != nil {
			return nil, err
		}
		return builder.Build(), nil
	}
	err = parallel.Each(ctx, a.files, func(i int, file *external) (err error) {
		if file.footer.Rows() > 0 {
			if added[i], err = describe(file); err != nil {
				return misfit(file, err)
			}
		}
		return nil
	})
	return slices.DeleteFunc(added, func(file iceberg.DataFile) bool { return file == nil }), err
}

// partitionOf goes by the path only for a column that the file lacks, since readers do the same.
func (a *adoption) partitionOf(file *external, spec iceberg.PartitionSpec, fields []iceberg.NestedField, metrics footer.Metrics) (map[int]any, error) {
	partition := map[int]any{}
	for _, field := range spec.Fields() {
		partition[field.FieldID] = nil
		if field.Transform.Equals(iceberg.VoidTransform{}) {
			continue
		}
		source := types.PathTo(fields, field.SourceID()).Field()
		value, err := partitionByStatistics(field, source, metrics)
		_, stored := metrics.Values[source.ID]
		if i := quote.Match(source.Name, file.keys); i >= 0 && !stored && field.Transform.Equals(iceberg.IdentityTransform{}) {
			if value, err = a.pathValues[source.ID][file.values[i]], nil; value == nil && source.Required {
				err = fmt.Errorf("column %q is NOT NULL, but the path has NULL for it", source.Name)
			}
		}
		if err != nil {
			return nil, err
		}
		if value != nil {
			partition[field.FieldID] = value.Any()
		}
	}
	return partition, nil
}

// checkRequired refuses a file unless its statistics show that no required column has a NULL.
func checkRequired(fields []iceberg.NestedField, metrics footer.Metrics) error {
	for _, field := range fields {
		if !field.Required {
			continue
		}
		if nulls, known := metrics.Nulls[field.ID]; metrics.Values[field.ID] > 0 && (!known || nulls > 0) {
			return fmt.Errorf("column %q is NOT NULL, but the file has NULL in it, or no statistics to show otherwise", field.Name)
		}
		if parts, ok := field.Type.(*iceberg.StructType); ok {
			if err := checkRequired(parts.FieldList, metrics); err != nil {
				return err
			}
		}
	}
	return nil
}

// partitionByStatistics returns the one value of a partition field that a file's statistics leave.
func partitionByStatistics(field iceberg.PartitionField, source iceberg.NestedField, metrics footer.Metrics) (iceberg.Literal, error) {
	values, stored := metrics.Values[source.ID]
	nulls, nullsKnown := metrics.Nulls[source.ID]
	if !stored {
		return nil, fmt.Errorf("the table is partitioned by %q, which is neither in the file nor in its path, as %[1]s=…", source.Name)
	}
	if nullsKnown && nulls == values {
		return nil, nil
	}
	lower, upper := types.FromBound(metrics.Lower[source.ID], source.Type), types.FromBound(metrics.Upper[source.ID], source.Type)
	nans, nansKnown := metrics.NaNs[source.ID]
	if lower != nil && upper != nil && nullsKnown && nulls == 0 && (nansKnown && nans == 0 || !types.Of(source.Type).Kind.IsFloat()) {
		apply := func(value iceberg.Literal) iceberg.Optional[iceberg.Literal] {
			return field.Transform.Apply(iceberg.Optional[iceberg.Literal]{Val: value, Valid: true})
		}
		if first, last := apply(lower), apply(upper); first.Valid && last.Valid && first.Val.Equals(last.Val) && (field.Transform.PreservesOrder() || lower.Equals(upper)) {
			return first.Val, nil
		}
	}
	return nil, fmt.Errorf("its statistics do not show that all its rows are in one partition of %s(%s)", field.Transform, source.Name)
}
