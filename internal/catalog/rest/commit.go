package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/view"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/catalog/restwire"
)

// change sends one, and takes it for stale if the catalog reports a conflict, or is too busy.
func (r *rest) change(ctx context.Context, method, path string, message any) error {
	err := r.Send(ctx, method, path, message, nil)
	if status := restwire.Status(err); status == http.StatusConflict || status == http.StatusTooManyRequests {
		return errors.Join(catalog.ErrStale, err)
	} else if status == http.StatusNotFound {
		return fmt.Errorf("%s %s: %w", method, path, err)
	}
	return err
}

// staleIfGone takes a 404 for stale only if the catalog has lost something that the swaps need. Catalogs and their
// gateways also answer so for a call that they lack or do not permit, which no further attempt would change.
func (r *rest) staleIfGone(ctx context.Context, err error, swaps ...catalog.Swap) error {
	if restwire.Status(err) == http.StatusNotFound && slices.ContainsFunc(swaps, func(s catalog.Swap) bool {
		if s.Base == nil {
			return restwire.Status(r.Get(ctx, "/namespaces/"+r.Encode(s.Ident.Schema), nil)) == http.StatusNotFound
		}
		now, err := catalog.EvenIfUnreadable(r.fetch(ctx, s.Ident))
		return err == nil && (now == nil || now.UUID() != s.Base.UUID())
	}) {
		return errors.Join(catalog.ErrStale, err)
	}
	return err
}

// drop always says whether to purge, since Lakekeeper does unless told not to. Even for a purge it first says no:
// the caller deletes the files itself, once their readers are done, and spares those that the table does not own.
func (r *rest) drop(ctx context.Context, t *catalog.Table, purge bool) error {
	path := r.path(t.Ident, t.Kind())
	if t.View != nil {
		return r.change(ctx, http.MethodDelete, path, nil)
	}
	if !t.IsInTableBucket() {
		if err := r.change(ctx, http.MethodDelete, path+"?purgeRequested=false", nil); !refusedFor(err, aboutPurging) {
			return err
		}
	}
	if !purge {
		return fault.Unsupported.Errorf("this catalog cannot drop the table %s and keep its files; to delete them too, add PURGE", t.Ident)
	}
	return r.change(ctx, http.MethodDelete, path+"?purgeRequested=true", nil)
}

func (r *rest) CreateSchema(ctx context.Context, name string) error {
	if strings.EqualFold(name, leaseTable.Schema) {
		return errReserved
	}
	return r.change(ctx, http.MethodPost, "/namespaces", restwire.NamespaceInfo{Namespace: restwire.NamespaceOf(name), Properties: map[string]string{}})
}

func (r *rest) DropSchema(ctx context.Context, name string) error {
	return r.Send(ctx, http.MethodDelete, "/namespaces/"+r.Encode(name), nil, nil)
}

func identifier(ident catalog.Ident) restwire.Identifier {
	return restwire.Identifier{Namespace: restwire.NamespaceOf(ident.Schema), Name: ident.Name}
}

func (r *rest) Rename(ctx context.Context, from *catalog.Table, to catalog.Ident) error {
	err := r.change(ctx, http.MethodPost, "/"+from.Kind()+"s/rename", restwire.Rename{Source: identifier(from.Ident), Destination: identifier(to)})
	return r.staleIfGone(ctx, err, catalog.Swap{Ident: from.Ident, Base: from}, catalog.Swap{Ident: to})
}

func (r *rest) Swap(ctx context.Context, swaps []catalog.Swap) error {
	if s := swaps[0]; s.Origin != nil && s.Origin.Reserved {
		return r.commitReserved(ctx, s)
	}
	return r.staleIfGone(ctx, r.send(ctx, swaps), swaps...)
}

func (r *rest) send(ctx context.Context, swaps []catalog.Swap) error {
	if len(swaps) > 1 {
		var all restwire.CommitTables
		for _, swap := range swaps {
			all.Changes = append(all.Changes, commitOf(swap))
		}
		return r.change(ctx, http.MethodPost, "/transactions/commit", all)
	}
	switch s := swaps[0]; {
	case s.Next == nil:
		return r.drop(ctx, s.Base, s.Purges)
	case s.Next.Version != "" && s.Next.View != nil:
		return fault.Unsupported.Errorf("the REST catalog cannot register a view")
	case s.Next.Version != "":
		return r.change(ctx, http.MethodPost, "/namespaces/"+r.Encode(s.Ident.Schema)+"/register", restwire.Register{Name: s.Ident.Name, Location: s.Next.Version})
	case s.Next.View == nil:
		return r.change(ctx, http.MethodPost, r.path(s.Ident, "table"), commitOf(s))
	case s.Base == nil:
		return r.change(ctx, http.MethodPost, r.collection(s.Ident.Schema, "view"), restwire.CreateView{
			Name: s.Ident.Name, Schema: s.Next.Schema, Version: s.Next.View.CurrentVersion(), Properties: s.Next.Properties(),
		})
	default:
		return r.change(ctx, http.MethodPost, r.path(s.Ident, "view"), viewCommitOf(s.Base, s.Next))
	}
}

func commitOf(swap catalog.Swap) restwire.CommitTable {
	commit := restwire.CommitTable{Identifier: new(identifier(swap.Ident)), Requirements: table.Requirements{table.AssertCreate()}}
	if swap.Base == nil {
		commit.Updates = creation(swap.Origin.Metadata)
	} else {
		commit.Requirements = unchanged(swap.Base.Metadata, swap.Next.Metadata)
	}
	commit.Updates = slices.DeleteFunc(append(commit.Updates, withExactIDs(swap)...), func(update table.Update) bool {
		data, _ := json.Marshal(update) // The error comes again when it is sent.
		return bytes.HasSuffix(data, []byte(`"updates":null}`)) || bytes.HasSuffix(data, []byte(`"removals":null}`))
	})
	commit.Updates = removingOneByOne(commit.Updates)
	return commit
}

// removingOneByOne gives each removed snapshot an update of its own. Servers up to Iceberg 1.8 take no more.
func removingOneByOne(updates table.Updates) table.Updates {
	split := make(table.Updates, 0, len(updates))
	for _, update := range updates {
		var removal struct {
			IDs []int64 `json:"snapshot-ids"`
		}
		if update.Action() != table.UpdateRemoveSnapshots {
			split = append(split, update)
		} else if data, err := json.Marshal(update); err == nil && json.Unmarshal(data, &removal) == nil { // Its type is not exported.
			for _, id := range removal.IDs {
				split = append(split, table.NewRemoveSnapshotsUpdate([]int64{id}, false))
			}
		} else {
			return updates // The error comes again when it is sent.
		}
	}
	return split
}

// withExactIDs replaces JustAdded, which Java's servers refuse if the table had that schema, spec or order before.
func withExactIDs(swap catalog.Swap) table.Updates {
	updates, next := slices.Clone(swap.Updates), swap.Next.Metadata
	if !slices.ContainsFunc(updates, func(u table.Update) bool {
		return strings.HasPrefix(u.Action(), "set-default-") || u.Action() == table.UpdateSetCurrentSchema
	}) {
		return updates
	}
	builder, err := table.MetadataBuilderFromBase(swap.Origin.Metadata, "")
	var last table.Updates // No other update depends on these, so the final values are enough.
	for i := 0; i < len(updates) && err == nil; i++ {
		err = updates[i].Apply(builder)
		switch updates[i].Action() {
		case table.UpdateSetCurrentSchema:
			updates[i] = table.NewSetCurrentSchemaUpdate(builder.CurrentSchema().ID)
		case table.UpdateSetDefaultSpec:
			updates[i], last = nil, append(last, table.NewSetDefaultSpecUpdate(next.DefaultPartitionSpec()))
		case table.UpdateSetDefaultSortOrder:
			updates[i], last = nil, append(last, table.NewSetDefaultSortOrderUpdate(next.DefaultSortOrder()))
		}
	}
	if err != nil { // They have been applied before, so this is for the server to judge.
		return swap.Updates
	}
	return append(slices.DeleteFunc(updates, func(u table.Update) bool { return u == nil }), last...)
}

// unchanged comes as near as the protocol can to requiring that a table is still at one version.
func unchanged(base, next table.Metadata) table.Requirements {
	required := table.Requirements{
		table.AssertTableUUID(base.TableUUID()), table.AssertCurrentSchemaID(base.CurrentSchema().ID), table.AssertLastAssignedFieldID(base.LastColumnID()),
		table.AssertDefaultSpecID(base.DefaultPartitionSpec()), table.AssertDefaultSortOrderID(base.DefaultSortOrder()),
	}
	if last := base.LastPartitionSpecID(); last != nil && len(base.PartitionSpecs()) != len(next.PartitionSpecs()) {
		required = append(required, table.AssertLastAssignedPartitionID(*last))
	}
	heads := map[string]*int64{table.MainBranch: nil}
	for name := range next.Refs() {
		heads[name] = nil
	}
	for name, ref := range base.Refs() {
		heads[name] = &ref.SnapshotID
	}
	for _, name := range slices.Sorted(maps.Keys(heads)) {
		required = append(required, table.AssertRefSnapshotID(name, heads[name]))
	}
	return required
}

// creation returns the updates that make a new table out of nothing.
func creation(m table.Metadata) table.Updates {
	updates := table.Updates{
		table.NewAssignUUIDUpdate(m.TableUUID()), table.NewUpgradeFormatVersionUpdate(m.Version()),
		table.NewAddSchemaUpdate(m.CurrentSchema()), table.NewSetCurrentSchemaUpdate(catalog.JustAdded),
		table.NewAddPartitionSpecUpdate(new(m.PartitionSpec()), true), table.NewSetDefaultSpecUpdate(catalog.JustAdded),
		table.NewAddSortOrderUpdate(new(m.SortOrder())), table.NewSetDefaultSortOrderUpdate(catalog.JustAdded),
		table.NewSetLocationUpdate(m.Location()), table.NewSetPropertiesUpdate(m.Properties()),
	}
	for _, snapshot := range slices.SortedFunc(slices.Values(m.Snapshots()), func(a, b table.Snapshot) int { return cmp.Compare(a.SequenceNumber, b.SequenceNumber) }) {
		updates = append(updates, table.NewAddSnapshotUpdate(&snapshot))
	}
	for name, ref := range m.Refs() {
		updates = append(updates, catalog.SetRef(name, ref))
	}
	return updates
}

func viewCommitOf(base, next *catalog.Table) restwire.CommitView {
	version := *next.View.CurrentVersion()
	commit := restwire.CommitView{
		Requirements: view.Requirements{view.AssertViewUUID(base.UUID())},
		Updates:      view.Updates{view.NewSetPropertiesUpdate(next.Properties())},
	}
	if base.View.SchemasByID()[version.SchemaID] == nil {
		commit.Updates, version.SchemaID = append(commit.Updates, view.NewAddSchemaUpdate(next.Schema)), catalog.JustAdded
	}
	if !slices.ContainsFunc(base.View.Versions(), func(old *view.Version) bool { return old.VersionID == version.VersionID }) {
		commit.Updates = append(commit.Updates, view.NewAddViewVersionUpdate(&version), view.NewSetCurrentVersionUpdate(catalog.JustAdded))
	} else if base.View.CurrentVersionID() != version.VersionID {
		commit.Updates = append(commit.Updates, view.NewSetCurrentVersionUpdate(version.VersionID))
	}
	for key := range base.Properties() {
		if _, kept := next.Properties()[key]; !kept {
			commit.Updates = append(commit.Updates, view.NewRemovePropertiesUpdate([]string{key}))
		}
	}
	return commit
}
