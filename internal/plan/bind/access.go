package bind

import (
	"context"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/catalog"
)

// Visible returns those of some schemas that the user can see.
func (s *Scope) Visible(schemas []string) []string {
	return slices.DeleteFunc(slices.Clone(schemas), func(schema string) bool {
		return schema != catalog.TempSchema && s.User.RoleIn(schema) < auth.Reader
	})
}

// Schemas lists the schemas that the user can see. No name resolves into any other.
func (s *Scope) Schemas(ctx context.Context) ([]string, error) {
	schemas, err := s.Txn.Schemas(ctx)
	return s.Visible(schemas), err
}

// Permit refuses a change within a schema unless the user has a role there.
func (s *Scope) Permit(schema string, role auth.Role) error {
	return s.Gate.CheckChange(s.User, schema, role)
}

// guardsScans reports whether a scan's filter and size can get the statement refused.
func (s *Scope) guardsScans() bool {
	return !s.Unguarded && !s.Explaining && (s.Gate.DenyFullScan || s.Gate.MaxScanBytes > 0)
}

// admit checks a query's scans against the limits before any file is opened, and counts them.
func (s *Scope) admit(scans []*Scan) error {
	for _, scan := range scans {
		if err := s.guard(scan); err != nil {
			return err
		}
	}
	for _, scan := range scans {
		plan, total := scan.Plan, int64(0)
		if head := scan.Table.Head(); head != nil && head.Summary != nil {
			total = head.Summary.Properties.GetInt64("total-files-size", 0)
		}
		s.Activity.AddScan(activity.Scan{
			Table: scan.Table.Ident.String(), FilesTotal: int64(plan.FilesTotal), FilesScanned: int64(len(plan.Files)),
			BytesTotal: max(total, plan.Bytes()), BytesScanned: plan.Bytes(),
		})
	}
	return nil
}

func (s *Scope) guard(scan *Scan) error {
	table := scan.Table.Ident
	if !s.guardsScans() || table.Schema == catalog.TempSchema || len(scan.Plan.Files) == 0 {
		return nil
	}
	if s.Gate.DenyFullScan && scan.Filter.WantsAll() {
		return fault.Denied.Errorf("table %s would be read whole, and allow_full_scan is false; add a condition that can prune it, such as a column compared with a constant", table)
	}
	if s.scanned == nil {
		s.scanned = map[string]int64{}
	}
	for _, file := range scan.Plan.Files {
		s.scanned[file.Path] = file.Bytes
	}
	var total int64
	for _, size := range s.scanned {
		total += size
	}
	if limit := s.Gate.MaxScanBytes; limit > 0 && total > limit {
		return fault.Exhausted.Errorf("with table %s the statement would read %s, more than max_scan_bytes = %s; narrow it, and see EXPLAIN SCAN for what is left, or run it on Spark with SET engine = 'spark'",
			table, humanize.IBytes(uint64(total)), humanize.IBytes(uint64(limit)))
	}
	return nil
}

// sessionSchema returns the schema that the statement started with, even within a view.
func (s *Scope) sessionSchema() string {
	if s.view != nil {
		return s.view.sessionSchema
	}
	return s.Schema
}

// introduce makes current_user and current_schema() tell of the session, and not of DuckDB's own catalog.
func (s *Scope) introduce(ctx context.Context) error {
	for name, value := range map[string]string{"current_user": s.User.Name, "session_user": s.User.Name, "current_schema": s.sessionSchema()} {
		if _, err := s.Conn.Exec(ctx, "CREATE TEMP MACRO IF NOT EXISTS "+quote.Name(name)+"() AS "+quote.Text(value), nil); err != nil {
			return err
		}
	}
	return nil
}
