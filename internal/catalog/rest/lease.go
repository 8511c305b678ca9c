package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/catalog/restwire"
)

// leaseTable has no rows and no snapshots. The protocol cannot compare properties, but it can a table's last field id,
// which never falls. So that is the term, and each term replaces the only column.
var leaseTable = catalog.Ident{Schema: "flightlake_system", Name: "lease"}

const slotPrefix = "flightlake."

var errReserved = fault.Invalid.Errorf("the schema %s is kept for the servers' lease; choose another name", leaseTable.Schema)

func termSchema(term int64) *iceberg.Schema {
	return iceberg.NewSchema(int(term-1), iceberg.NestedField{
		ID: int(term), Name: "unused", Type: iceberg.PrimitiveTypes.Bool, Doc: "flightlake's servers keep their lease in this table's metadata",
	})
}

func (r *rest) Read(ctx context.Context) (catalog.Posted, error) {
	var loaded restwire.Loaded
	if err := r.Get(ctx, r.path(leaseTable, "table"), &loaded); restwire.Status(err) == http.StatusNotFound {
		return catalog.Posted{}, nil
	} else if err != nil {
		return catalog.Posted{}, err
	}
	var m struct {
		Term       int64 `json:"last-column-id"`
		Location   string
		Properties map[catalog.Slot]string
	}
	err := json.Unmarshal(loaded.Metadata, &m)
	return catalog.Posted{Term: m.Term, Holder: m.Properties[slotPrefix+catalog.HolderSlot], Sync: m.Properties[slotPrefix+catalog.SyncSlot], Identity: m.Location}, err
}

func (r *rest) Advance(ctx context.Context, from int64, holder string) error {
	properties := iceberg.Properties{string(slotPrefix + catalog.HolderSlot): holder}
	if from > 0 {
		return r.post(ctx, from,
			table.NewAddSchemaUpdate(termSchema(from+1)), table.NewSetCurrentSchemaUpdate(catalog.JustAdded), table.NewSetPropertiesUpdate(properties))
	}
	// Servers differ in how they refuse the second of two who create it at once.
	schemaErr := r.change(ctx, http.MethodPost, "/namespaces", restwire.NamespaceInfo{Namespace: restwire.NamespaceOf(leaseTable.Schema), Properties: map[string]string{}})
	properties[table.MetadataDeleteAfterCommitEnabledKey], properties[table.MetadataPreviousVersionsMaxKey] = "true", "10"
	_, err := r.create(ctx, leaseTable.Schema, restwire.CreateTable{Name: leaseTable.Name, Schema: termSchema(1), Properties: properties})
	if errors.Is(err, fault.Conflict) {
		return catalog.ErrFenced
	}
	if err != nil && schemaErr != nil && !errors.Is(schemaErr, catalog.ErrStale) {
		return schemaErr
	}
	return err
}

// Write tells a term that is over from a conflict with another write of the same term.
func (r *rest) Write(ctx context.Context, term int64, slot catalog.Slot, text string) error {
	for {
		err := r.post(ctx, term, table.NewSetPropertiesUpdate(iceberg.Properties{string(slotPrefix + slot): text}))
		if !errors.Is(err, catalog.ErrFenced) {
			return err
		}
		if err := r.checkTerm(ctx, term); err != nil {
			return err
		}
	}
}

func (r *rest) post(ctx context.Context, term int64, updates ...table.Update) error {
	err := r.Send(ctx, http.MethodPost, r.path(leaseTable, "table"), during(term, updates...), nil)
	switch restwire.Status(err) {
	case http.StatusConflict:
		return catalog.ErrFenced
	case http.StatusNotFound: // The table is gone, or the catalog does not take this call.
		return cmp.Or(r.checkTerm(ctx, term), err)
	}
	return err
}

func during(term int64, updates ...table.Update) restwire.CommitTable {
	return restwire.CommitTable{
		Identifier: new(identifier(leaseTable)), Requirements: table.Requirements{table.AssertLastAssignedFieldID(int(term))}, Updates: append(table.Updates{}, updates...),
	}
}

func (r *rest) checkTerm(ctx context.Context, term int64) error {
	posted, err := r.Read(ctx)
	if err != nil {
		return fault.Unavailable.Errorf("read the lease: %s", err.Error())
	} else if posted.Term != term {
		return catalog.ErrFenced
	}
	return nil
}

// CommitInTerm has the server require the term together with the changes. Where the protocol cannot say that, it
// looks at the term, and leaves the changes to its caller.
func (r *rest) CommitInTerm(ctx context.Context, abilities catalog.Abilities, changes catalog.Changes) (sent bool, err error) {
	if err := r.checkTerm(ctx, changes.Term); err != nil || !abilities.SeveralTables || len(changes.Swaps) == 0 {
		return false, err
	}
	all := restwire.CommitTables{Changes: []restwire.CommitTable{during(changes.Term)}}
	for _, swap := range changes.Swaps {
		if !swap.KeepsTable() || swap.Next.View != nil {
			return false, nil
		}
		all.Changes = append(all.Changes, commitOf(swap))
	}
	err = r.staleIfGone(ctx, r.change(ctx, http.MethodPost, "/transactions/commit", all), changes.Swaps...)
	// A server that lists no endpoints is assumed to have this one, and servers differ in how they say that they do not.
	if len(r.Config.Endpoints) == 0 && !errors.Is(err, catalog.ErrStale) && (errors.Is(err, fault.Invalid) || errors.Is(err, fault.Unsupported)) {
		return false, r.checkTerm(ctx, changes.Term)
	} else if err != nil {
		return true, err // If that was for the term, the next attempt finds out.
	}
	// Not every server's transactions are atomic, so the committer is made to look for this one.
	return true, fault.OutcomeUnknown.Errorf("the REST catalog accepted a transaction, but does not show it")
}
