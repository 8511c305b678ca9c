package scan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/scanplan"
)

// Deleted returns, by path, new sets of the deleted positions of those files that have deletes.
//
// Equality deletes become positions too. That costs one pass over their columns, which is cached,
// and after it reads, counts, rewrites and compaction need know only one kind of delete.
func (s *Scanner) Deleted(ctx context.Context, table source.Source, files []scanplan.File) (map[string]*deletes.Positions, error) {
	deleted, err := table.DeletedPositions(ctx, files)
	if err != nil {
		return nil, err
	}
	var unmatched []scanplan.File
	for _, file := range files {
		if len(file.Deletes) == 0 {
			continue
		}
		if positions, known := s.Deletes.ByEquality(file); !known {
			unmatched = append(unmatched, file)
		} else if positions != nil {
			deleted[file.Path].Or(positions)
		}
	}
	matched, err := s.matchEqualities(ctx, table, unmatched)
	if err != nil {
		return nil, fmt.Errorf("apply equality deletes: %w", err)
	}
	for i, file := range unmatched {
		s.Deletes.RememberEquality(file, matched[i])
		deleted[file.Path].Or(matched[i])
	}
	return deleted, nil
}

// matchEqualities returns the positions in each file that its equality deletes match.
func (s *Scanner) matchEqualities(ctx context.Context, table source.Source, files []scanplan.File) ([]*deletes.Positions, error) {
	matched, byFields, seen := make([]*deletes.Positions, len(files)), map[string][]scanplan.DeleteFile{}, map[string]bool{}
	for i, file := range files {
		matched[i] = dv.NewRoaringPositionBitmap()
		for _, d := range file.Deletes {
			if d.EqualityFields != nil && !seen[d.Path] {
				key := fmt.Sprint(slices.Sorted(slices.Values(d.EqualityFields)))
				byFields[key], seen[d.Path] = append(byFields[key], d), true
			}
		}
	}
	for _, group := range byFields {
		query, err := s.equalityJoin(ctx, table, files, group)
		if err == nil {
			err = s.CollectPositions(ctx, query, matched)
		}
		if err != nil {
			return nil, err
		}
	}
	return matched, nil
}

// equalityJoin returns a query for the addresses of the rows that delete files with the same fields
// match. A delete applies to older data, in its own partition unless its spec has none.
func (s *Scanner) equalityJoin(ctx context.Context, table source.Source, files []scanplan.File, group []scanplan.DeleteFile) (string, error) {
	if len(group[0].EqualityFields) == 0 {
		return "", fmt.Errorf("%s names no columns", group[0].Path)
	}
	partitions := map[string]int{}
	side := func(files []scanplan.File) (query string, err error) {
		var sequences, numbers []string
		for _, file := range files {
			key := types.PartitionKey(file.SpecID, file.Partition)
			if partitions[key] == 0 && !table.PartitionSpec(file.SpecID).IsUnpartitioned() {
				partitions[key] = len(partitions) + 1
			}
			sequences, numbers = append(sequences, fmt.Sprint(file.SequenceNumber)), append(numbers, fmt.Sprint(partitions[key]))
		}
		query, err = s.readKeys(ctx, table, files, group[0].EqualityFields)
		return fmt.Sprintf("(SELECT *, [%s][%[3]s + 1] AS sequence, [%[2]s][%[3]s + 1] AS partition FROM (%[4]s))",
			strings.Join(sequences, ", "), strings.Join(numbers, ", "), types.FileColumn, query), err
	}
	deleteFiles := make([]scanplan.File, len(group))
	for i, d := range group {
		deleteFiles[i].Content = d.Content
	}
	data, dataErr := side(files)
	removed, removedErr := side(deleteFiles)
	return fmt.Sprintf("FROM %s AS d SEMI JOIN %s AS e ON d.key IS NOT DISTINCT FROM e.key AND e.sequence > d.sequence AND e.partition IN (0, d.partition)",
		data, removed), cmp.Or(dataErr, removedErr)
}

// readKeys returns a query for the address of every stored row, with some of its fields as the struct
// key. The fields may since have been dropped. Files are numbered in the order given.
func (s *Scanner) readKeys(ctx context.Context, table source.Source, files []scanplan.File, ids []int) (string, error) {
	var columns []iceberg.NestedField
	var keys []string
	for i, id := range ids {
		path := slices.Clone(table.PathTo(id))
		if path == nil {
			return "", fmt.Errorf("no schema of the table has the field %d", id)
		}
		path[0].Name = fmt.Sprint("k", i) // A dropped column's name may be in use again.
		columns, keys = append(columns, path[0]), append(keys, path[0].Name+": "+path.SQL())
	}
	target := &source.Target{Source: source.WithSchema(table, iceberg.NewSchema(0, columns...))}
	for _, file := range files {
		target.Number(file)
	}
	query, err := s.ReadWithout(ctx, target, files, map[string]*deletes.Positions{})
	return fmt.Sprintf("SELECT %s, %s, {%s} AS key FROM (%s)", types.FileColumn, types.PositionColumn, strings.Join(keys, ", "), query), err
}

// CollectPositions adds the addresses of a query's rows to the sets of their files, where those are not nil.
func (s *Scanner) CollectPositions(ctx context.Context, query string, byFile []*deletes.Positions) error {
	rows, err := s.Conn.Query(ctx, fmt.Sprintf("SELECT CAST(%s AS BIGINT), CAST(%s AS BIGINT) FROM (%s)", types.FileColumn, types.PositionColumn, query), nil)
	if err != nil {
		return err
	}
	defer rows.Release()
	for rows.Next() {
		positions := rows.RecordBatch().Column(1).(*array.Int64).Int64Values()
		numbers := rows.RecordBatch().Column(0).(*array.Int64).Int64Values()
		for from := 0; from < len(numbers); { // A run of neighbours costs no more than one row.
			to := from + 1
			for to < len(numbers) && numbers[to] == numbers[from] && positions[to] == positions[to-1]+1 {
				to++
			}
			switch set := byFile[numbers[from]]; {
			case set == nil:
			case to == from+1:
				set.Set(uint64(positions[from]))
			default:
				set.SetRange(uint64(positions[from]), uint64(positions[to-1]+1))
			}
			from = to
		}
	}
	return rows.Err()
}
