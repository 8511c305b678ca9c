package flow_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flow"
	"github.com/flightlake/flightlake/internal/laketest"
)

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "lake")
	defer os.RemoveAll(dir)
	lake, err := engine.Open(ctx, engine.Config{Warehouse: dir})
	if err != nil {
		log.Print(err)
		return
	}
	defer lake.Close()

	customers := flow.Flow{Name: "customers", Parameters: map[string]any{"day": nil}, Steps: []flow.Step{
		flow.File("export", "../examples/warehouse/customers-${day}.csv"),
		flow.Transform("checked", "validate", "export").With("warn", map[string]string{"is_north": "city <> 'Porto'"}),
		flow.Load("dimension", "checked", "shop.customers", flow.SCD2).With("keys", []string{"customer_id"}).With("create", true),
	}}
	report, err := customers.Run(ctx, lake.NewSession(), flow.Options{Parameters: map[string]string{"day": "2026-03-01"}})
	fmt.Println(report.Steps["checked"]["warn"], report.Steps["dimension"]["rows_inserted"], err)
	// Output: 1 3 <nil>
}

func TestEachKindOfStepIsWhatAFileWouldSay(t *testing.T) {
	exports := t.TempDir()
	session := laketest.Open(t, engine.Config{ExportPaths: []string{exports}, AddressService: laketest.StartAddressServer(t).Service()}).NewSession()
	f := flow.Flow{Steps: []flow.Step{
		flow.Query("person", "SELECT 1 AS id,\n'1 Main St' AS street"),
		flow.Query("message", "SELECT range AS id, 1 AS person_id FROM range(3)"),
		flow.Transform("counted", "joins", "(person % message) / person"),
		flow.Transform("found", "lookup", "message", "counted").With("condition", "s.person_id = l.id"),
		flow.Address("placed", "found", "street").With("safeguards", map[string]any{"max_fail": 0}),
		flow.LoadDelta("out", "placed", exports+"/t", flow.Create),
	}}
	report, err := f.Run(t.Context(), session, flow.Options{})
	require.NoError(t, err)
	require.EqualValues(t, 3, report.Steps["out"]["rows_inserted"])
	lines, err := laketest.Lines(session.Query(t.Context(), "SELECT DISTINCT message, address_status FROM delta_scan('"+exports+"/t')"))
	require.NoError(t, err)
	require.Equal(t, []string{"3|valid"}, lines)

	text, err := flow.Flow{Steps: []flow.Step{flow.Postgres("p", "host=h", "SELECT 1").With("query", "SELECT 2")}}.YAML()
	require.NoError(t, err)
	require.Contains(t, text, "p:\n        postgres: host=h\n        query: SELECT 2\n")
	_, err = flow.Flow{Steps: []flow.Step{flow.Query("q", "").With("keys", t.Name)}}.YAML()
	require.ErrorIs(t, err, engine.ErrInvalid)
}
