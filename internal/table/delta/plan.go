package delta

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/scanplan"
)

// As returns the snapshot's files under a definition that has evolved from its own.
func (s *Snapshot) As(d *Definition) *Snapshot {
	evolved := *s.state
	evolved.Definition = d
	return &Snapshot{s.Table, &evolved}
}

// Plan returns the files that may hold a row which a filter on Schema wants. A file's Rows are zero if the log does not say.
func (s *Snapshot) Plan(filter scanplan.Filter) (*scanplan.Plan, error) {
	files, err := s.matching(s.Files, filter)
	if err != nil {
		return nil, err
	}
	plan := &scanplan.Plan{FilesTotal: len(s.Files), Files: make([]scanplan.File, len(files))}
	for i, file := range files {
		if err := s.Table.Permit(file.Location); err != nil {
			return nil, err
		}
		partition, err := s.partition(file)
		if err != nil {
			return nil, err
		}
		plan.Files[i].Content = scanplan.Content{Path: file.Location, Format: iceberg.ParquetFile, Bytes: file.Size, Rows: max(file.Rows(), 0), Partition: partition}
	}
	return plan, nil
}

// Find returns the live files that are among some planned ones.
func (s *Snapshot) Find(planned []scanplan.File) []*File {
	wanted := make(map[string]bool, len(planned))
	for _, file := range planned {
		wanted[file.Path] = true
	}
	return slices.DeleteFunc(slices.Clone(s.Files), func(file *File) bool { return !wanted[file.Location] })
}

// Summarize returns what the log says of a column in each of some planned files.
func (s *Snapshot) Summarize(planned []scanplan.File, column iceberg.NestedField) []scanplan.Summary {
	files := make(map[string]*File, len(s.Files))
	for _, file := range s.Files {
		files[file.Location] = file
	}
	summaries, p, summarize := make([]scanplan.Summary, len(planned)), s.partitionIndex(column.ID), s.summarizer(types.Path{column})
	for i, file := range planned {
		if p >= 0 {
			summaries[i] = summaryOfOnly(file.Partition[p])
		} else if types.Children(column.Type) == nil {
			summaries[i] = summarize(files[file.Path])
		}
	}
	return summaries
}

// partitionIndex returns a field's place among the partition columns, or -1.
func (d *Definition) partitionIndex(field int) int {
	return slices.IndexFunc(d.Partitions, func(position int) bool { return d.Schema.Field(position).ID == field })
}

func summaryOfOnly(value iceberg.Literal) scanplan.Summary {
	return scanplan.Summary{Only: value, OnlyNulls: value == nil}
}

func (d *Definition) matching(files []*File, filter scanplan.Filter) (kept []*File, err error) {
	if filter.WantsAll() {
		return files, nil
	}
	partitions := make([][]iceberg.Literal, len(files))
	for i, file := range files {
		if partitions[i], err = d.partition(file); err != nil {
			return nil, err
		}
	}
	for i, matches := range filter.MayMatch(d.Schema, len(files), func(field int) func(int) scanplan.Summary {
		if p := d.partitionIndex(field); p >= 0 {
			return func(i int) scanplan.Summary { return summaryOfOnly(partitions[i][p]) }
		}
		summarize := d.summarizer(types.PathTo(d.Schema.Fields(), field))
		return func(i int) scanplan.Summary { return summarize(files[i]) }
	}) {
		if matches {
			kept = append(kept, files[i])
		}
	}
	return kept, nil
}
