package bind

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/commit"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/inspect"
	"github.com/flightlake/flightlake/internal/quote"
	"github.com/flightlake/flightlake/internal/syntax"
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
	if schema, _ := SchemaName(name[:max(len(name)-1, 1)]); len(name) > 1 {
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

// travel applies a reference's AT clause.
func (s *Scope) travel(ctx context.Context, source Source, ref syntax.TableRef) (*catalog.Table, error) {
	base := source.Table
	switch {
	case base == nil || base.View != nil || source.Name != base.Ident:
		return nil, fault.Invalid.Errorf("AT needs the plain name of a table, which %s is not", ref.Name)
	case s.Describing && syntax.HasParameters(s.Conn, ref.At.Value):
		return base, nil
	case !ref.At.IsVersion:
		return s.atTime(ctx, base, ref.At.Value)
	}
	values, err := s.Values(ctx, "coalesce(CAST(("+ref.At.Value+") AS VARCHAR), 'NULL')")
	if err != nil {
		return nil, err
	}
	version := values[0].String
	_, isRef := commit.Ref(base.Metadata, RefName(base, version))
	if _, err := strconv.ParseInt(version, 10, 64); err == nil && !isRef {
		return atSnapshot(base, version)
	}
	return atRef(base, version, "")
}

// Values evaluates expressions that hold a user's text, and returns each as text.
func (s *Scope) Values(ctx context.Context, expressions ...string) ([]sql.NullString, error) {
	q, err := s.Prepare(ctx, "SELECT "+strings.Join(expressions, ", "))
	if err != nil {
		return nil, err
	}
	rows, err := s.Conn.Strings(ctx, q.SQL+" LIMIT 2", s.Params)
	if err == nil && len(rows) != 1 {
		err = fault.Invalid.Errorf("expected a single value")
	}
	if err != nil {
		return nil, err
	}
	return rows[0], nil
}

// Snapshot finds a table's snapshot by its id.
func Snapshot(t *catalog.Table, id int64) (*table.Snapshot, error) {
	if snapshot := t.Metadata.SnapshotByID(id); snapshot != nil {
		return snapshot, nil
	}
	return nil, fault.NotFound.Errorf(`table %s has no snapshot %d; it may have expired, and "%s$snapshots" lists those that remain`, t.Ident, id, t.Ident.Name)
}

// CheckFit refuses to show a snapshot in a table's current columns if those would be NULL where they must not.
func CheckFit(t *catalog.Table, snapshot *table.Snapshot) error {
	then, shared, filled := t.SchemaAt(snapshot), false, true
	for _, field := range t.Schema.Fields() {
		_, had := then.FindFieldByID(field.ID)
		shared, filled = shared || had, filled && (had || !field.Required || field.InitialDefault != nil)
	}
	if shared && filled {
		return nil
	}
	return fault.Invalid.Errorf("table %s has been replaced since snapshot %d, which lacks its columns; to go back: CREATE OR REPLACE TABLE %[1]s AS FROM %[1]s AT (VERSION => %[2]d)",
		t.Ident, snapshot.SnapshotID)
}

// RefName returns a ref's name as the table spells it, if the table has the ref.
func RefName(t *catalog.Table, name string) string {
	refs := maps.Collect(t.Metadata.Refs())
	refs[table.MainBranch] = table.SnapshotRef{}
	names := slices.Collect(maps.Keys(refs))
	if i := quote.Match(name, names); i >= 0 {
		return names[i]
	}
	return name
}

// Ref finds a table's ref by its exact name. Kind may be "" for either.
func Ref(t *catalog.Table, name string, kind table.RefType) (table.SnapshotRef, error) {
	ref, ok := commit.Ref(t.Metadata, name)
	switch {
	case !ok:
		names := slices.Sorted(maps.Keys(maps.Collect(t.Metadata.Refs())))
		return ref, fault.NotFound.Errorf("table %s has no %s %s%s", t.Ident, cmp.Or(kind, "branch or tag"), name, fault.Suggest(name, names))
	case kind != "" && ref.SnapshotRefType != kind:
		return ref, fault.Invalid.Errorf("table %s: %s is a %s, not a %s", t.Ident, name, ref.SnapshotRefType, kind)
	}
	return ref, nil
}

func atRef(t *catalog.Table, name string, kind table.RefType) (*catalog.Table, error) {
	if name = RefName(t, name); name == table.MainBranch && kind != table.TagRef { // It has no ref until the first write.
		return t, nil
	}
	ref, err := Ref(t, name, kind)
	if err != nil {
		return nil, err
	}
	if ref.SnapshotRefType == table.BranchRef {
		return t.On(name), CheckFit(t, t.On(name).Head())
	}
	return past(t, ref.SnapshotID)
}

func atSnapshot(t *catalog.Table, text string) (*catalog.Table, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return nil, fault.Invalid.Errorf("table %s: %q is not the id of a snapshot", t.Ident, text)
	}
	return past(t, id)
}

// atTime goes by the log of what was current when, which stays right across rollbacks and fast-forwards.
func (s *Scope) atTime(ctx context.Context, t *catalog.Table, expr string) (*catalog.Table, error) {
	values, err := s.Values(ctx, "epoch_us(CAST(("+expr+") AS TIMESTAMPTZ))")
	if err != nil {
		return nil, err
	}
	micros, err := strconv.ParseInt(values[0].String, 10, 64)
	if err != nil {
		return nil, fault.Invalid.Errorf("table %s: the time to read it at is NULL or infinite", t.Ident)
	}
	log := slices.Collect(t.Metadata.SnapshotLogs())
	for _, entry := range slices.Backward(log) {
		if entry.TimestampMs*1000 <= micros {
			return past(t, entry.SnapshotID)
		}
	}
	begins := "it has none at all"
	if len(log) > 0 {
		begins = "its history begins at " + inspect.Instant(log[0].TimestampMs)
	}
	return nil, fault.NotFound.Errorf("table %s has no snapshot as of %s; %s", t.Ident, inspect.Instant(micros/1000), begins)
}

// past returns a table at a snapshot, with the schema of that time.
func past(t *catalog.Table, id int64) (*catalog.Table, error) {
	snapshot, err := Snapshot(t, id)
	if err != nil {
		return nil, err
	}
	return t.At(snapshot, t.SchemaAt(snapshot)), nil
}
