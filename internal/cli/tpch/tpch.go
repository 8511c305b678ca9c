// Package tpch has the TPC-H tables that the demo, the tests and the benchmarks use.
package tpch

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
