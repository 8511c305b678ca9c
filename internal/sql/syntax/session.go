package syntax

import "github.com/flightlake/flightlake/internal/base/fault"

func (p *parser) transaction(action Action) *Transaction {
	p.accept("TRANSACTION", "WORK")
	return &Transaction{action}
}

func (p *parser) set() *Set {
	set := &Set{Reset: p.expect("SET", "RESET") == "RESET"}
	if scope := p.oneOf("GLOBAL", "VARIABLE", "SESSION"); scope == "GLOBAL" || scope == "VARIABLE" {
		p.fail(fault.Denied.Errorf("SET %s is not allowed: only a session's own settings can change", scope))
	}
	if p.accept("TIME ZONE") {
		set.Name = "TimeZone"
		p.accept("=", "TO")
	} else {
		set.Name = p.identifier()
		if !set.Reset {
			p.expect("=", "TO")
		}
	}
	if set.Reset = set.Reset || p.accept("DEFAULT"); !set.Reset {
		set.Value = p.word()
	}
	return set
}

func (p *parser) show() Node {
	show := &ShowTables{}
	switch p.expect("SCHEMAS", "DATABASES", "ALL TABLES", "TABLES", "VIEWS", "CREATE TABLE", "CREATE VIEW", "CREATE MATERIALIZED VIEW", "COLUMNS FROM", "COLUMNS IN") {
	case "SCHEMAS":
		return &ShowSchemas{}
	case "DATABASES":
		return &Query{SQL: "SELECT DISTINCT catalog_name AS database_name FROM information_schema.schemata"}
	case "CREATE TABLE", "CREATE VIEW", "CREATE MATERIALIZED VIEW":
		return &ShowCreate{p.name()}
	case "COLUMNS FROM", "COLUMNS IN":
		return &DescribeTable{p.name()}
	case "ALL TABLES":
		return &ShowTables{All: true}
	case "VIEWS":
		show.OnlyViews = true
	}
	if p.accept("FROM", "IN") {
		show.Schema = p.name()
	}
	return show
}
