package plan

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/prune"
	"github.com/flightlake/flightlake/internal/plan/scan"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/scanplan"
)

// reader is the prune.Reader. What it reads counts against the statement's limits.
type reader struct {
	scanner *scan.Scanner
	limits  *prune.Limits
}

func (r reader) LiveRows(ctx context.Context, set prune.FileSet, files []scanplan.File) (int64, error) {
	deleted, err := r.scanner.Deleted(ctx, set.Source, files)
	if err != nil {
		return 0, fmt.Errorf("table %s: %w", set.Source.Name(), err)
	}
	return deletes.LiveRows(files, deleted), nil
}

func (r reader) Rows(ctx context.Context, q *bind.Query, sets []prune.FileSet) ([][]sql.NullString, error) {
	for _, set := range sets {
		if err := r.limits.Admit(set); err != nil {
			return nil, err
		}
	}
	queries, _, err := r.scanner.Open(ctx, q, sets, scan.AllAtOnce)
	if err != nil {
		return nil, err
	}
	for i, query := range queries {
		sets[i].Relation.Define(query)
	}
	return r.scanner.Conn.Strings(ctx, q.SQL, r.scanner.Params)
}
