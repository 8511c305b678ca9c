// Package tpch has the TPC-H tables that the demo, the tests and the benchmarks use.
package tpch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/duckdb"
)

// Table is one of the eight tables.
type Table struct {
	Name string
	// Layout is what follows the name in CREATE TABLE, before AS.
	Layout string
}

// Tables are partitioned and sorted as one would for the benchmark's queries.
var Tables = []Table{
	{"region", "(PRIMARY KEY (r_regionkey))"},
	{"nation", "(PRIMARY KEY (n_nationkey))"},
	{"supplier", "(PRIMARY KEY (s_suppkey)) SORTED BY (s_suppkey)"},
	{"customer", "(PRIMARY KEY (c_custkey)) SORTED BY (c_custkey)"},
	{"part", "(PRIMARY KEY (p_partkey)) SORTED BY (p_partkey)"},
	{"partsupp", "(PRIMARY KEY (ps_partkey, ps_suppkey)) SORTED BY (ps_partkey, ps_suppkey)"},
	{"orders", "(PRIMARY KEY (o_orderkey)) PARTITIONED BY (year(o_orderdate)) SORTED BY (o_orderkey)"},
	{"lineitem", "(PRIMARY KEY (l_orderkey, l_linenumber)) PARTITIONED BY (month(l_shipdate)) SORTED BY (l_orderkey)"},
}

// Generate writes NAME.parquet for each table into dir, unless an earlier call has finished doing so.
func Generate(ctx context.Context, dir string, scale float64) error {
	done := filepath.Join(dir, fmt.Sprint("scale-", scale))
	if _, err := os.Stat(done); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return duckdb.With(duckdb.Config{AllowedDirs: []string{dir}}, func(conn *duckdb.Conn) error {
		if _, err := conn.Exec(ctx, fmt.Sprintf("CALL dbgen(sf = %v)", scale), nil); err != nil {
			return err
		}
		for _, table := range Tables {
			if _, err := conn.Exec(ctx, "COPY "+table.Name+" TO "+quote.Text(filepath.Join(dir, table.Name+".parquet")), nil); err != nil {
				return err
			}
		}
		return os.WriteFile(done, nil, 0o666)
	})
}
