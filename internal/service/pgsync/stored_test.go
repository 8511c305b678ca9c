package pgsync

import (
	"context"
	"crypto/md5"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/catalog/sqlite"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/env"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/scanplan"
)

// Every later release must read these texts, so they never change.
const (
	storedState = `{"version":1,"groups":{"us":{"sealed_conninfo":"NGxt6EonSJw074zRQezvr5FQgThXxGtHPJ9YCBZMFlFOHamK82mA",
		"slot":"flightlake_us_abcdefgh","publication_oid":16390,"enabled":true,"confirmed":26000000}},
		"sources":[{"group":"us","schema":"public","table":"orders","oid":16384,"target_schema":"main","target_table":"orders",
		"scd2":true,"copy":"FIRST","copied":true,"stopped":"a reason"}]}`
	storedRecord = `{"copy":"FIRST","lsn":26000100,"snapshot":42,"sequence":3,"instant":1767225600000000,"rows":10,"membership":16391,
		"columns":[{"number":1,"name":"id","oid":20,"modifier":-1,"declared":"bigint","type":"BIGINT","key":true}],
		"storage":"0cc175b9","key":16388,"last_column":2,"labels":["16400 open"]}`
)

var orders = source{
	Group: "us", Schema: "public", Table: "orders", OID: 16384, TargetSchema: "main", TargetTable: "orders",
	SCD2: true, Copy: "FIRST", Copied: true, Stopped: "a reason",
}

func requireStoredAs(t *testing.T, want string, value any) {
	t.Helper()
	data, err := json.Marshal(value)
	require.NoError(t, err)
	require.JSONEq(t, want, string(data))
}

func TestTheStateOfVersion1IsReadAndALaterOneRefused(t *testing.T) {
	st, err := parseState(storedState)
	require.NoError(t, err)
	require.Equal(t, []source{orders}, st.Sources)
	requireStoredAs(t, storedState, st)
	conninfo, err := auth.Key("the key of this cluster").Unseal(st.Groups["us"].Conninfo)
	require.NoError(t, err)
	require.Equal(t, "dbname=shop", conninfo)

	_, err = parseState(`{"version":2,"groups":["of another shape"]}`)
	require.ErrorContains(t, err, "version 2, from a newer flightlake")
}

// withoutSQL is a transaction that runs no SQL.
type withoutSQL struct {
	Tx
	planner *plan.Planner
}

func (tx withoutSQL) Planner() *plan.Planner { return tx.planner }

// withTarget returns a transaction in which the target has one property.
func withTarget(ctx context.Context, t *testing.T, property string) Tx {
	dir := t.TempDir()
	lake, err := sqlite.Open(ctx, filepath.Join(dir, "catalog.db"), dir, storage.Store{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, lake.Close()) })
	txn, err := commit.NewCommitter(scanplan.NewPlanner(cache.Limits{})).Begin(ctx, lake)
	require.NoError(t, err)
	t.Cleanup(txn.Rollback)
	metadata, err := table.NewMetadata(iceberg.NewSchema(0), iceberg.UnpartitionedSpec, table.UnsortedSortOrder, dir+"/orders", iceberg.Properties{property: storedRecord})
	require.NoError(t, err)
	txn.Create((&catalog.Table{Ident: orders.target()}).With(metadata))
	return withoutSQL{planner: &plan.Planner{Resolver: resolve.New(&env.Statement{Txn: txn})}}
}

func TestARecordOfVersion1IsRead(t *testing.T) {
	ctx := t.Context()
	target, err := withTarget(ctx, t, "flightlake.sync.v1.us/public.orders").Planner().Txn.Load(ctx, orders.target())
	require.NoError(t, err)
	requireStoredAs(t, storedRecord, readRecord(target, orders))
}

// Records of the first release have only the digest of the files, which PostgreSQL computed.
func TestARecordWithoutTheLaterTraitsNeedsNoCopy(t *testing.T) {
	old := record{traits: traits{Storage: fmt.Sprintf("%x", md5.Sum([]byte("0 16390")))}}
	root, first := member{File: "0"}, member{File: "16390", Attachment: "750"}
	check := func(members ...member) error {
		now := &relation{kind: "pp", members: members, traits: traits{Publication: "740"}}
		return old.checkLogged(t.Context(), nil, now, nil)
	}
	require.NoError(t, check(root, first))
	require.NoError(t, check(root, first, member{File: "16400", Attachment: "760", NeverAttached: true}))
	require.ErrorIs(t, check(root), errNeedsCopy)
}

func TestALaterRecordIsNeitherFollowedNorReplaced(t *testing.T) {
	const refusal = "version 2, from a newer flightlake"
	ctx := t.Context()
	tx := withTarget(ctx, t, "flightlake.sync.v2.us/public.orders")
	_, err := loadRecord(ctx, tx, orders)
	require.ErrorContains(t, err, refusal)
	require.False(t, errors.As(stopIfInvalid(err), new(stop)), "after an upgrade, the source should go on without a resync")

	_, err = new(Service).prepare(ctx, tx, orders, nil)
	require.ErrorContains(t, err, refusal)
	record{}.write(tx, orders)
	require.ErrorContains(t, tx.Planner().Txn.Commit(ctx), refusal)
}
