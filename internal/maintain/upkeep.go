package maintain

import (
	"cmp"
	"context"
	"slices"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/ddl"
	"github.com/flightlake/flightlake/internal/syntax"
	"github.com/flightlake/flightlake/scanplan"
)

// Upkeep is one job that a table's flightlake.upkeep asks for, as a statement.
type Upkeep struct {
	Table catalog.Ident
	// Expire is false for compaction.
	Expire bool
}

const (
	// minTier is how many small files are worth joining unasked.
	minTier = 8
	// maxDeletedShare of a file's rows may be marked deleted before it is written again.
	maxDeletedShare = 0.2
)

// Upkeep does the job, if the table still asks for it.
func (r *Runner) Upkeep(ctx context.Context, job *Upkeep) error {
	t, err := r.Txn.Load(ctx, job.Table)
	if t == nil {
		return err
	}
	r.Debug, r.Unguarded = nil, true
	switch level, _ := ddl.Upkeep(t.Properties()); {
	case level == ddl.UpkeepOff:
	case !job.Expire:
		_, err = r.compact(ctx, t, scanplan.Filter{}, tiers(t))
	case level == ddl.UpkeepFull:
		_, err = r.expireSnapshots(ctx, arguments{table: syntax.Name{catalog.Name, t.Ident.Schema, t.Ident.Name}})
	}
	return err
}

// tiers joins small files only with others of their own size, so that a row is written again a few
// times in its life, and not in every round.
func tiers(t *catalog.Table) chooser {
	isSmall := smallFiles(t)
	return func(files []scanplan.File) (chosen []scanplan.File) {
		var small []scanplan.File
		for _, file := range files {
			var deleted int64
			for _, d := range file.Deletes {
				deleted += d.Rows
			}
			if float64(deleted) > maxDeletedShare*float64(file.Rows) {
				chosen = append(chosen, file)
			} else if isSmall(file) {
				small = append(small, file)
			}
		}
		slices.SortStableFunc(small, func(a, b scanplan.File) int { return cmp.Compare(a.Bytes, b.Bytes) })
		count, smaller := 0, int64(0)
		for i, file := range small {
			if i+1 >= minTier && file.Bytes <= smaller {
				count = i + 1
			}
			smaller += file.Bytes
		}
		return append(chosen, small[:count]...)
	}
}
