package bind

import "context"

// Relation returns the name that stands for the scan in SQL.
func (s *Scan) Relation() string { return s.relation.Name() }

// Views returns the name and the SQL of each view that was expanded, inner ones first.
func (q *Query) Views() (views [][2]string) {
	for _, view := range q.views {
		views = append(views, [2]string{view.name.String(), view.sql})
	}
	return views
}

// Open makes a pruned query ready to run, and returns the SQL of each of its scans.
func (q *Query) Open(ctx context.Context) (queries []string, _ error) {
	if err := q.admit(); err != nil {
		return nil, err
	}
	if err := q.defineScans(ctx); err != nil {
		return nil, err
	}
	for _, scan := range q.Scans {
		query, err := q.scope.read(ctx, reading{table: scan.Table, files: scan.Plan.Files, selection: scan.selection, holds: q.scope.holdsToTheEnd()})
		if err != nil {
			return nil, err
		}
		queries = append(queries, query)
	}
	return queries, nil
}
