// Package prune is the third phase of planning: it turns the request of each scan into the files that it must read.
//
// Each source compares the filter with its own metadata. Refine then rules out files by what is known only at
// run time, and a new rule of that kind belongs there.
package prune

import (
	"context"
	"slices"

	"github.com/flightlake/flightlake/internal/plan/analyze"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/env"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/scanplan"
)

// FileSet is the files that may hold a row which a request wants.
type FileSet struct {
	analyze.Request
	*scanplan.Plan
	// Only has, by path, the only positions that can matter in the files of which the key index knows that.
	Only map[string][]int64
	// Counted are further files, whose metadata stands in for their rows.
	Counted []scanplan.File
}

// Files returns a file set for each of a query's requests.
func Files(ctx context.Context, e *env.Statement, q *bind.Query, requests []analyze.Request) ([]FileSet, error) {
	sets, err := byMetadata(ctx, e, q, requests)
	if err != nil {
		return nil, err
	}
	for i := range sets {
		sets[i].locate(ctx, e)
	}
	return sets, nil
}

// ByFilter returns the files of a table that its metadata and its key index leave for a filter.
func ByFilter(ctx context.Context, e *env.Statement, table source.Source, filter scanplan.Filter) ([]scanplan.File, error) {
	set, err := files(ctx, e, analyze.Request{Scan: &bind.Scan{Source: table}, Filter: filter})
	if err != nil {
		return nil, err
	}
	set.locate(ctx, e)
	return set.Files, nil
}

// locate narrows a set by the key index.
func (s *FileSet) locate(ctx context.Context, e *env.Statement) {
	if e.Hot != nil && !e.NoPruning && !s.Filter.WantsAll() {
		s.Files, s.Only = e.Hot.Locate(ctx, s.Source.Hot(), s.Filter, s.Files)
	}
}

func byMetadata(ctx context.Context, e *env.Statement, q *bind.Query, requests []analyze.Request) ([]FileSet, error) {
	sets := make([]FileSet, len(requests))
	// For these requests a file depends on whether a range includes its ends, which is worth a second probe.
	var doubtful []analyze.Request
	var places []int
	for i, request := range requests {
		var err error
		if sets[i], err = files(ctx, e, request); err != nil {
			return nil, err
		}
		strict, hasEdges := request.WithoutEdges()
		if !hasEdges || len(sets[i].Files) == 0 {
			continue
		}
		fewest, err := files(ctx, e, analyze.Request{Scan: request.Scan, Filter: strict})
		if err != nil {
			return nil, err
		}
		if len(fewest.Files) < len(sets[i].Files) {
			doubtful, places = append(doubtful, request), append(places, i)
		}
	}
	if doubtful == nil {
		return sets, nil
	}
	settled, err := analyze.SettleEdges(ctx, e, q, doubtful)
	for i := 0; i < len(settled) && err == nil; i++ {
		sets[places[i]], err = files(ctx, e, settled[i])
	}
	return sets, err
}

func files(ctx context.Context, e *env.Statement, request analyze.Request) (FileSet, error) {
	target := request.Target
	if target != nil && !e.NoPruning {
		request.Filter = scanplan.And(request.Filter, target.Filter)
	}
	plan, err := request.Source.Plan(ctx, request.Filter)
	if err == nil && target != nil {
		plan.Files = slices.DeleteFunc(plan.Files, func(file scanplan.File) bool { return target.Skip[file.Path] })
	}
	return FileSet{Request: request, Plan: plan}, err
}

// Bytes returns the size of all the files of some sets.
func Bytes(sets []FileSet) (bytes int64) {
	for _, set := range sets {
		bytes += set.Bytes()
	}
	return bytes
}
