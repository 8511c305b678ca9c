package resolve

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/table/commit"
)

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

// past returns a table at a snapshot, with the schema of that time.
func past(t *catalog.Table, id int64) (*catalog.Table, error) {
	snapshot, err := Snapshot(t, id)
	if err != nil {
		return nil, err
	}
	return t.At(snapshot, t.SchemaAt(snapshot)), nil
}

// AtVersion returns a table at a branch, a tag or the id of a snapshot. A ref whose name is a number goes first.
func AtVersion(t *catalog.Table, version string) (*catalog.Table, error) {
	_, isRef := commit.Ref(t.Metadata, RefName(t, version))
	if _, err := strconv.ParseInt(version, 10, 64); err == nil && !isRef {
		return atSnapshot(t, version)
	}
	return atRef(t, version, "")
}

// Micros returns the SQL that turns an expression for a time into the value that AtTime takes.
func Micros[SQL ~string](expr SQL) SQL {
	return "epoch_us(CAST((" + expr + ") AS TIMESTAMPTZ))"
}

func (r Resolver) atTimeText(ctx context.Context, t *catalog.Table, text string) (*catalog.Table, error) {
	rows, err := r.Conn.Strings(ctx, "SELECT "+Micros(quote.Text(text)), nil)
	if err != nil {
		return nil, err
	}
	return AtTime(t, rows[0][0].String)
}

// AtTime returns a table as it was at a time. It goes by the log of what was current when, which stays right
// across rollbacks and fast-forwards.
func AtTime(t *catalog.Table, epochMicros string) (*catalog.Table, error) {
	micros, err := strconv.ParseInt(epochMicros, 10, 64)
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
