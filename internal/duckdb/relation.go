package duckdb

// #include "api.h"
import "C"

import (
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
)

const relationSchema = "$lake"

// Relation is a query or a probe that other SQL on its connection can use as a table. It is looked
// up each time a statement is bound, so the same text can first be probed and then run.
type Relation struct {
	conn  *Conn
	index int
	alias string
	query string
	probe *Probe
}

// NewRelation adds a relation that goes by alias unless a statement gives it another.
func (conn *Conn) NewRelation(alias string) *Relation {
	r := &Relation{conn: conn, index: len(conn.relations), alias: alias}
	conn.relations = append(conn.relations, r)
	return r
}

// Name returns the SQL that refers to the relation. No name is the prefix of another.
func (r *Relation) Name() string { return `"` + relationSchema + `".r` + strconv.Itoa(r.index) + "_" }

// Relation returns the one that a dotted name without quotes refers to, or nil.
func (conn *Conn) Relation(name string) *Relation {
	number, ours := strings.CutPrefix(name, relationSchema+".r")
	index, err := strconv.Atoi(strings.TrimSuffix(number, "_"))
	if !ours || err != nil || index < 0 || index >= len(conn.relations) {
		return nil
	}
	return conn.relations[index]
}

// Definition returns the relation's alias, and the query that it was last defined as.
func (r *Relation) Definition() (alias, query string) { return r.alias, r.query }

// Define makes the relation stand for a query.
func (r *Relation) Define(query string) { r.query, r.probe = query, nil }

// Probe makes the relation stand for a new probe with the given columns.
func (r *Relation) Probe(columns []types.Column) *Probe {
	r.probe = &Probe{conn: r.conn, function: probeFunction, columns: columns}
	r.probe.id = r.conn.own(r.probe)
	return r.probe
}

// ProbeColumns makes the relation stand for an empty table, of which a plan names only the columns that it needs.
func (r *Relation) ProbeColumns(columns []types.Column) { r.Probe(columns).function = columnsFunction }

func (r *Relation) answer(c *calls, call C.call_h, context C.context_h) {
	c.check(C.duckdb_v2_replacement_scan_set_alias(call, c.str(r.alias), c.slot()))
	if r.probe == nil {
		c.check(C.duckdb_v2_replacement_scan_set_subquery(call, c.str(r.query), c.slot()))
		return
	}
	// Not a subquery: no filter that can fail, such as one with a cast, is pushed through those.
	var factory C.factory_h
	var function C.name_h
	var id C.value_h
	c.check(C.duckdb_v2_context_get_factory(context, &factory, c.slot()))
	c.check(C.duckdb_v2_qname_create(c.str(r.probe.function), 1, &function, c.slot()))
	defer C.duckdb_v2_qname_destroy(&function)
	c.check(C.duckdb_v2_value_create_bigint(factory, C.int64_t(r.probe.id), &id, c.slot()))
	defer C.duckdb_v2_value_destroy(&id)
	c.check(C.duckdb_v2_replacement_scan_set_function_name(call, function, c.slot()))
	c.check(C.duckdb_v2_replacement_scan_add_argument(call, id, c.slot()))
}

func (conn *Conn) registerResolver(c *calls) {
	var scan C.replacement_h
	c.check(C.duckdb_v2_replacement_scan_create(conn.factory, &scan, c.slot()))
	defer C.duckdb_v2_replacement_scan_destroy(&scan)
	c.check(C.duckdb_v2_replacement_scan_set_callback(scan, C.flightlakeResolve, c.slot()))
	c.check(C.duckdb_v2_replacement_scan_set_user_data(scan, &C.opaque{id: C.uintptr_t(conn.id)}, c.slot()))
	c.check(C.duckdb_v2_connection_register_replacement_scan(conn.handle, scan, c.slot()))
}

// flightlakeResolve answers every name that DuckDB's catalog lacks. It never declines one, for
// DuckDB would go on to try it as a file's name.
//
//export flightlakeResolve
func flightlakeResolve(call C.call_h, context C.context_h, slot *C.error_h) {
	callback(slot, func(c *calls) {
		var id C.uintptr_t
		c.check(C.duckdb_v2_replacement_scan_get_user_data(call, &id, c.slot()))
		conn := lookup[Conn](c, id)
		name := unresolvedName(c, call)
		if c.err != nil {
			return
		}
		relation := conn.Relation(name)
		if relation == nil {
			c.fail(fault.NotFound.Errorf("no table %s", name))
			conn.noteFailure(c.err)
			return
		}
		relation.answer(c, call, context)
	})
}

func unresolvedName(c *calls, call C.call_h) string {
	var name C.name_h
	var count C.uint64_t
	c.check(C.duckdb_v2_replacement_scan_get_name(call, &name, c.slot()))
	defer C.duckdb_v2_qname_destroy(&name)
	c.check(C.duckdb_v2_qname_get_part_count(name, &count, c.slot()))
	parts := make([]string, count)
	for i := range count {
		var part C.str
		c.check(C.duckdb_v2_qname_get_part(name, i, &part, c.slot()))
		parts[i] = goString(part)
	}
	return strings.Join(parts, ".")
}
