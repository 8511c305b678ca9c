package resolve

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// Entry is what a name in a query stands for: a table at some point, a view, or a listing.
type Entry struct {
	// Name is the full name, with any suffix.
	Name    catalog.Ident
	Table   *catalog.Table
	Listing *inspect.Table
}

// suffixed splits names such as t$tag_q3 and t$files.
var suffixed = regexp.MustCompile(`(?is)^(.+?)\$(?:(snapshot|timestamp|branch|tag)_(.+)|(` + strings.Join(inspect.MetadataTables(), "|") + `)|(health|file_health))$`)

// HasSuffix reports whether a name would select a version or the metadata of another table.
func HasSuffix(name string) bool { return suffixed.MatchString(name) }

// Lookup resolves any name that a query can read. A table that has the whole name goes before a suffix.
func (r Resolver) Lookup(ctx context.Context, name syntax.Name) (entry Entry, err error) {
	last := name[len(name)-1]
	schema, _ := schemaName(name[:max(len(name)-1, 1)])
	if len(name) > 1 {
		entry.Name = catalog.Ident{Schema: strings.ToLower(schema), Name: strings.ToLower(last)}
		switch entry.Name.Schema {
		case inspect.InformationSchema:
			entry.Listing, err = inspect.Information(r.Txn, r.Visible, entry.Name.Name)
			return entry, err
		case inspect.SystemSchema:
			entry.Listing, err = r.System(entry.Name)
			return entry, err
		case inspect.SyncSchema: // A schema of that name, which another engine may have made, goes first.
			if stored, _ := r.FindSchema(ctx, syntax.Name{schema}); stored == "" {
				entry.Listing, err = r.System(entry.Name)
				return entry, err
			}
		}
	}
	if entry.Table, err = r.Resolve(ctx, name); err == nil {
		entry.Name = entry.Table.Ident
		return entry, nil
	}
	if len(name) == 1 && fault.KindOf(err) == fault.NotFound { // DuckDB has a view for each of duckdb_tables() and its kin.
		if listing := inspect.DuckDBFunction(r.Txn, r.Visible, strings.ToLower(last)); listing != nil {
			return Entry{Name: catalog.Ident{Schema: inspect.SystemSchema, Name: last}, Listing: listing}, nil
		}
	}
	parts := suffixed.FindStringSubmatch(last)
	if parts == nil || fault.KindOf(err) != fault.NotFound {
		return entry, err
	}
	base, err := r.ResolveTable(ctx, append(slices.Clip(name[:len(name)-1]), parts[1]))
	if err != nil {
		return entry, err
	}
	entry.Name = catalog.Ident{Schema: base.Ident.Schema, Name: last}
	switch kind, value := strings.ToLower(parts[2]), parts[3]; kind {
	case "":
		if health := parts[5]; health != "" {
			entry.Listing = r.Health(r.Statement, base, strings.EqualFold(health, "file_health"))
		} else {
			entry.Listing = inspect.Metadata(r.Txn.Planner(), base, strings.ToLower(parts[4]))
		}
	case "snapshot":
		entry.Table, err = atSnapshot(base, value)
	case "timestamp":
		entry.Table, err = r.atTimeText(ctx, base, value)
	default:
		entry.Table, err = atRef(base, value, table.RefType(kind))
	}
	return entry, err
}

// Writable resolves the target of a write: a table, or a branch of one.
func (r Resolver) Writable(ctx context.Context, name syntax.Name) (*catalog.Table, error) {
	t, err := r.Compactable(ctx, name)
	if err = cmp.Or(err, catalog.CheckNotMaterialized(t)); err != nil {
		return nil, err
	}
	return t, nil
}

// Compactable is Writable for a change that keeps the rows, which a materialized view takes too.
func (r Resolver) Compactable(ctx context.Context, name syntax.Name) (*catalog.Table, error) {
	switch entry, err := r.Lookup(ctx, name); {
	case err != nil:
		return nil, err
	case entry.Listing != nil || entry.Table.IsPast():
		return nil, fault.Invalid.Errorf("%s cannot be written; only a table or a branch can", entry.Name)
	case entry.Table.View != nil:
		return nil, fault.Invalid.Errorf("%s is a view, and cannot be written", entry.Name)
	default:
		return entry.Table, r.Authorize(entry.Table.Ident.Schema)
	}
}
