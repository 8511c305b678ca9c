package duckdb

// #include "api.h"
import "C"

import "github.com/flightlake/flightlake/internal/base/types"

const (
	probeFunction = "$probe"
	// columnsFunction is apart, since a filter's columns are numbered differently once some are left out.
	columnsFunction = "$columns"
)

// Probe is an empty table that records the filters which the optimizer pushes down to it, with
// constants folded and parameters bound. It accepts none and declares no statistics, so it cannot
// change the plan. Run the query under EXPLAIN, then call Scans.
type Probe struct {
	conn     *Conn
	function string
	id       uintptr
	columns  []types.Column
	scans    []*probeScan
}

type probeScan struct{ filters []*Expr }

// Scans returns, for each time the probe was bound, the filters that every row read by that scan
// must pass. The optimizer copies scans, binding each copy anew, and says nothing about a copy
// without filters. So a row is needed if it passes all the filters of any one scan.
func (p *Probe) Scans() [][]*Expr {
	scans := make([][]*Expr, len(p.scans))
	for i, scan := range p.scans {
		scans[i] = scan.filters
	}
	return scans
}

func (conn *Conn) registerProbe() error {
	if err := conn.registerTableFunction(columnsFunction, C.flightlakeProbeBind, C.flightlakeProbeExec, func(c *calls, f C.table_function_h) {
		c.check(C.duckdb_v2_table_function_set_projection_pushdown(f, true, c.slot()))
	}); err != nil {
		return err
	}
	return conn.registerTableFunction(probeFunction, C.flightlakeProbeBind, C.flightlakeProbeExec, func(c *calls, f C.table_function_h) {
		c.check(C.duckdb_v2_table_function_set_filter_pushdown_callback(f, C.flightlakeProbeFilters, c.slot()))
	})
}

//export flightlakeProbeBind
func flightlakeProbeBind(call, result C.call_h, context C.context_h, slot *C.error_h) {
	callback(slot, func(c *calls) {
		var factory C.factory_h
		probe := boundObject[Probe](c, call)
		if !c.check(C.duckdb_v2_context_get_factory(context, &factory, c.slot())) {
			return
		}
		for _, column := range probe.columns {
			t, kept := probe.conn.db.types.parse(c, factory, column.Type)
			c.check(C.duckdb_v2_table_function_bind_add_result_column(result, c.str(column.Name), t, c.slot()))
			if !kept {
				C.duckdb_v2_logical_type_destroy(&t)
			}
		}
		scan := &probeScan{}
		probe.scans = append(probe.scans, scan)
		c.check(C.duckdb_v2_function_bind_set_bind_data(call, &C.opaque{id: C.uintptr_t(probe.conn.own(scan))}, c.slot()))
	})
}

//export flightlakeProbeFilters
func flightlakeProbeFilters(call C.call_h, _ C.context_h, slot *C.error_h) {
	callback(slot, func(c *calls) {
		var id C.uintptr_t
		var count C.uint64_t
		c.check(C.duckdb_v2_table_function_filter_pushdown_get_bind_data(call, &id, c.slot()))
		c.check(C.duckdb_v2_table_function_filter_pushdown_get_filter_count(call, &count, c.slot()))
		scan := lookup[probeScan](c, id)
		for i := range count {
			var filter C.expression_h
			if c.check(C.duckdb_v2_table_function_filter_pushdown_get_filter(call, i, &filter, c.slot())) {
				scan.add(readExpr(c, call, filter))
			}
		}
	})
}

// add records a filter once, although each pass of the optimizer offers it again.
func (s *probeScan) add(filter *Expr) {
	for _, known := range s.filters {
		if known.equals(filter) {
			return
		}
	}
	s.filters = append(s.filters, filter)
}

//export flightlakeProbeExec
func flightlakeProbeExec(C.call_h, C.context_h, *C.error_h) {}
