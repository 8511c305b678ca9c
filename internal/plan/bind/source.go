package bind

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// Source is what a name in a query stands for: a table at some point, a view, or a listing.
type Source struct {
	// Name is the full name, with any suffix.
	Name    catalog.Ident
	Table   *catalog.Table
	Listing *inspect.Table
}

// suffixed splits names such as t$tag_q3 and t$files.
var suffixed = regexp.MustCompile(`(?is)^(.+?)\$(?:(snapshot|timestamp|branch|tag)_(.+)|(` + strings.Join(inspect.MetadataTables(), "|") + `))$`)

// HasSuffix reports whether a name would select a version or the metadata of another table.
func HasSuffix(name string) bool { return suffixed.MatchString(name) }

// Source resolves any name that a query can read. A table that has the whole name goes before a suffix.
func (s *Scope) Source(ctx context.Context, name syntax.Name) (source Source, err error) {
	last := name[len(name)-1]
	if schema, _ := schemaName(name[:max(len(name)-1, 1)]); len(name) > 1 {
		switch source.Name = (catalog.Ident{Schema: strings.ToLower(schema), Name: strings.ToLower(last)}); source.Name.Schema {
		case inspect.InformationSchema:
			source.Listing, err = inspect.Information(s.Txn, s.Visible, source.Name.Name)
			return source, err
		case inspect.SystemSchema:
			source.Listing, err = s.System(source.Name)
			return source, err
		case inspect.SyncSchema: // A schema of that name, which another engine may have made, goes first.
			if stored, _ := s.FindSchema(ctx, syntax.Name{schema}); stored == "" {
				source.Listing, err = s.System(source.Name)
				return source, err
			}
		}
	}
	if source.Table, err = s.Resolve(ctx, name); err == nil {
		source.Name = source.Table.Ident
		return source, nil
	}
	parts := suffixed.FindStringSubmatch(last)
	if parts == nil || fault.KindOf(err) != fault.NotFound {
		return source, err
	}
	base, err := s.ResolveTable(ctx, append(slices.Clip(name[:len(name)-1]), parts[1]))
	if err != nil {
		return source, err
	}
	source.Name = catalog.Ident{Schema: base.Ident.Schema, Name: last}
	switch kind, value := strings.ToLower(parts[2]), parts[3]; kind {
	case "":
		source.Listing = inspect.Metadata(s.Txn.Planner(), base, strings.ToLower(parts[4]))
	case "snapshot":
		source.Table, err = atSnapshot(base, value)
	case "timestamp":
		source.Table, err = s.atTime(ctx, base, quote.Text(value))
	default:
		source.Table, err = atRef(base, value, table.RefType(kind))
	}
	return source, err
}

// Writable resolves the target of a write: a table, or a branch of one.
func (s *Scope) Writable(ctx context.Context, name syntax.Name) (*catalog.Table, error) {
	switch source, err := s.Source(ctx, name); {
	case err != nil:
		return nil, err
	case source.Listing != nil || source.Table.IsPast():
		return nil, fault.Invalid.Errorf("%s cannot be written; only a table or a branch can", source.Name)
	case source.Table.View != nil:
		return nil, fault.Invalid.Errorf("%s is a view, and cannot be written", source.Name)
	default:
		return source.Table, s.Permit(source.Table.Ident.Schema, auth.Writer)
	}
}
