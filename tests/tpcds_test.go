package tests

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/laketest"
)

// tpcdsLayouts split tables by the columns that the queries compare with constants.
var tpcdsLayouts = map[string]string{
	"date_dim":               "PARTITIONED BY (truncate(20, d_year)) SORTED BY (d_date)",
	"time_dim":               "PARTITIONED BY (truncate(4, t_hour))",
	"item":                   "PARTITIONED BY (i_category) SORTED BY (i_manufact_id)",
	"customer_address":       "PARTITIONED BY (bucket(4, ca_state))",
	"customer_demographics":  "PARTITIONED BY (cd_gender, cd_marital_status)",
	"household_demographics": "PARTITIONED BY (hd_vehicle_count)",
	"store_sales":            "PARTITIONED BY (truncate(20, ss_quantity)) SORTED BY (ss_sold_date_sk)",
	"catalog_sales":          "PARTITIONED BY (truncate(500, cs_sold_date_sk)) SORTED BY (cs_item_sk)",
	"web_sales":              "PARTITIONED BY (truncate(500, ws_sold_date_sk)) SORTED BY (ws_item_sk)",
	"inventory":              "PARTITIONED BY (truncate(250, inv_quantity_on_hand)) SORTED BY (inv_date_sk)",
}

func TestTPCDSAgreesWithDuckDB(t *testing.T) {
	t.Parallel()
	var files, scanned atomic.Int64
	dir := t.TempDir()
	lake := laketest.Dial(t, laketest.Start(t, engine.Config{AllowPaths: []string{dir}, OnQuery: func(stats engine.QueryStats) {
		files.Add(stats.FilesTotal)
		scanned.Add(stats.FilesScanned)
	}}, flightsrv.Config{}).Address)
	oracle, scale := openOracle(t), sized(0.01, 1)
	_, err := oracle.ExecContext(t.Context(), fmt.Sprintf("CALL dsdgen(sf = %v)", scale))
	require.NoError(t, err)
	for _, table := range askOracle(t, oracle, "SHOW TABLES") {
		path := quote.Text(filepath.Join(dir, table+".parquet"))
		_, err := oracle.ExecContext(t.Context(), "COPY "+table+" TO "+path)
		require.NoError(t, err)
		lake.Rows("CREATE TABLE " + table + " " + tpcdsLayouts[table] + " AS FROM " + path)
	}
	queries, answered := askOracle(t, oracle, "SELECT query FROM tpcds_queries() ORDER BY query_nr"), 0
	require.Len(t, queries, 99)
	for i, query := range queries {
		t.Run(fmt.Sprint(i+1), func(t *testing.T) {
			query := "SELECT concat_ws('|', *COLUMNS(*)) FROM (SELECT coalesce(COLUMNS(*)::VARCHAR, 'NULL') FROM (" + strings.TrimRight(query, "; \n") + "\n))"
			want := askOracle(t, oracle, query)
			got, err := laketest.Lines(lake.Query(t.Context(), query))
			require.NoError(t, err)
			require.Len(t, got, len(want))
			for row := range want {
				requireSameRow(t, want[row], got[row])
			}
			answered += min(len(want), 1)
		})
	}
	t.Logf("scale %v: %d of 99 queries returned rows; %d of %d files pruned", scale, answered, files.Load()-scanned.Load(), files.Load())
	require.Greater(t, files.Load()-scanned.Load(), files.Load()/5, "too few files were pruned for agreement to mean much")
}

// requireSameRow allows for the last digits of a DOUBLE, which depend on the order in which rows are added up.
func requireSameRow(t *testing.T, want, got string) {
	const longerThanADecimal = 14
	wanted, cells := strings.Split(want, "|"), strings.Split(got, "|")
	require.Len(t, cells, len(wanted), "%s\n%s", want, got)
	for i, cell := range cells {
		if cell == wanted[i] {
			continue
		}
		require.Greater(t, max(len(cell), len(wanted[i])), longerThanADecimal, "%s\n%s", want, got)
		x, err := strconv.ParseFloat(wanted[i], 64)
		require.NoError(t, err, "%s\n%s", want, got)
		y, err := strconv.ParseFloat(cell, 64)
		require.NoError(t, err, "%s\n%s", want, got)
		require.InEpsilon(t, x, y, 1e-12, "%s\n%s", want, got)
	}
}
