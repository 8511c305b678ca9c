package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog/restwire"
)

// leaseTable has no rows and no snapshots. The protocol cannot compare properties, but it can a table's last field id,
// which never falls. So that is the term, and each term replaces the only column.
var leaseTable = Ident{Schema: "flightlake_system", Name: "lease"}

const slotPrefix = "flightlake."

var errReserved = fault.Invalid.Errorf("the schema %s is kept for the servers' lease; choose another name", leaseTable.Schema)

type restLease struct{ *rest }

func termSchema(term int64) *iceberg.Schema {
	return iceberg.NewSchema(int(term-1), iceberg.NestedField{
		ID: int(term), Name: "unused", Type: iceberg.PrimitiveTypes.Bool, Doc: "flightlake's servers keep their lease in this table's metadata",
	})
}

func (b restLease) Read(ctx context.Context) (Posted, error) {
	var loaded restwire.Loaded
	if err := b.Get(ctx, b.path(leaseTable, "table"), &loaded); restwire.Status(err) == http.StatusNotFound {
		return Posted{}, nil
	} else if err != nil {
		return Posted{}, err
	}
	var m struct {
		Term       int64 `json:"last-column-id"`
		Location   string
		Properties map[Slot]string
	}
	err := json.Unmarshal(loaded.Metadata, &m)
	return Posted{m.Term, m.Properties[slotPrefix+HolderSlot], m.Properties[slotPrefix+SyncSlot], m.Location}, err
}

func (b restLease) Advance(ctx context.Context, from int64, holder string) error {
	properties := iceberg.Properties{string(slotPrefix + HolderSlot): holder}
	if from > 0 {
		return b.post(ctx, from,
			table.NewAddSchemaUpdate(termSchema(from+1)), table.NewSetCurrentSchemaUpdate(JustAdded), table.NewSetPropertiesUpdate(properties))
	}
	// Servers differ in how they refuse the second of two who create it at once.
	schemaErr := b.change(ctx, http.MethodPost, "/namespaces", restwire.NamespaceInfo{Namespace: restwire.NamespaceOf(leaseTable.Schema), Properties: map[string]string{}})
	properties[table.MetadataDeleteAfterCommitEnabledKey], properties[table.MetadataPreviousVersionsMaxKey] = "true", "10"
	_, err := b.create(ctx, leaseTable.Schema, restwire.CreateTable{Name: leaseTable.Name, Schema: termSchema(1), Properties: properties})
	if errors.Is(err, fault.Conflict) {
		return ErrFenced
	}
	if err != nil && schemaErr != nil && !errors.Is(schemaErr, ErrStale) {
		return schemaErr
	}
	return err
}

// Write tells a term that is over from a conflict with another write of the same term.
func (b restLease) Write(ctx context.Context, term int64, slot Slot, text string) error {
	for {
		err := b.post(ctx, term, table.NewSetPropertiesUpdate(iceberg.Properties{string(slotPrefix + slot): text}))
		if !errors.Is(err, ErrFenced) {
			return err
		}
		if err := b.checkTerm(ctx, term); err != nil {
			return err
		}
	}
}

func (b restLease) post(ctx context.Context, term int64, updates ...table.Update) error {
	err := b.Send(ctx, http.MethodPost, b.path(leaseTable, "table"), during(term, updates...), nil)
	switch restwire.Status(err) {
	case http.StatusConflict:
		return ErrFenced
	case http.StatusNotFound: // The table is gone, or the catalog does not take this call.
		return cmp.Or(b.checkTerm(ctx, term), err)
	}
	return err
}

func during(term int64, updates ...table.Update) restwire.CommitTable {
	return restwire.CommitTable{
		Identifier: new(identifier(leaseTable)), Requirements: table.Requirements{table.AssertLastAssignedFieldID(int(term))}, Updates: append(table.Updates{}, updates...),
	}
}

func (b restLease) checkTerm(ctx context.Context, term int64) error {
	posted, err := b.Read(ctx)
	if err != nil {
		return fault.Unavailable.Errorf("read the lease: %s", err.Error())
	} else if posted.Term != term {
		return ErrFenced
	}
	return nil
}

// commit has the server require the term together with the changes. Where the protocol cannot say that, it
// looks at the term, and leaves the changes to its caller.
func (b restLease) commit(ctx context.Context, abilities Abilities, changes Changes) (sent bool, err error) {
	if err := b.checkTerm(ctx, changes.term); err != nil || !abilities.SeveralTables || len(changes.Swaps) == 0 {
		return false, err
	}
	all := restwire.CommitTables{Changes: []restwire.CommitTable{during(changes.term)}}
	for _, swap := range changes.Swaps {
		if !swap.keepsTable() || swap.Next.View != nil {
			return false, nil
		}
		all.Changes = append(all.Changes, commitOf(swap))
	}
	err = b.staleIfGone(ctx, b.change(ctx, http.MethodPost, "/transactions/commit", all), changes.Swaps...)
	// A server that lists no endpoints is assumed to have this one, and servers differ in how they say that they do not.
	if len(b.Config.Endpoints) == 0 && !errors.Is(err, ErrStale) && (errors.Is(err, fault.Invalid) || errors.Is(err, fault.Unsupported)) {
		return false, b.checkTerm(ctx, changes.term)
	} else if err != nil {
		return true, err // If that was for the term, the next attempt finds out.
	}
	// Not every server's transactions are atomic, so the committer is made to look for this one.
	return true, fault.OutcomeUnknown.Errorf("the REST catalog accepted a transaction, but does not show it")
}
