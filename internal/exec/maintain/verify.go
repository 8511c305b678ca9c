package maintain

import (
	"context"

	"github.com/flightlake/flightlake/internal/table/verify"
)

// verifyTable asks for a writer, since it reads the whole table whatever the limits on scans.
func (r *Runner) verifyTable(ctx context.Context, args arguments) ([]any, error) {
	t, err := r.table(ctx, args)
	if err != nil {
		return nil, err
	}
	report, err := verify.Table(ctx, t)
	for _, location := range report.Damaged { // Queries must not go on trusting their earlier checks.
		r.Layouts.Forget(location)
	}
	if err != nil {
		return nil, err
	}
	return []any{report.Snapshots, report.Files, report.Bytes, report.WithoutChecksums, append([]string{}, report.Warnings...)}, nil
}
