package syntax

import (
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/duckdb"
)

// Limits on the definition of a macro.
const (
	maxMacroBytes      = 256 << 10
	maxMacroParameters = 100
	maxOverloads       = 20
)

// CreateMacro is CREATE MACRO, or CREATE FUNCTION.
type CreateMacro struct {
	Name                            Name
	Replace, Temporary, IfNotExists bool
	*Macro
}

// DropMacro is DROP MACRO, or DROP FUNCTION. Without Table it drops a table macro only if no scalar one has the name.
type DropMacro struct {
	Name            Name
	Table, IfExists bool
}

// Macro is what follows the name in CREATE MACRO.
type Macro struct {
	// Definition is the text, from which ParseMacro makes the rest again.
	Definition string
	// Table says that the bodies are queries, and not expressions.
	Table     bool
	Overloads []Overload
}

// Overload is one list of parameters with its body.
type Overload struct {
	Parameters []MacroParameter
	Body       UserSQL
}

// MacroParameter has a Type and a Default unless they are "".
type MacroParameter struct {
	Name          string
	Type, Default UserSQL
}

// ParseMacro reads a stored definition.
func ParseMacro(conn *duckdb.Conn, definition string) (*Macro, error) {
	p, err := newFragmentParser(conn, definition)
	if err != nil {
		return nil, err
	}
	macro := p.macro()
	return macro, p.err
}

// macroStatement reads a statement that creates or drops a macro. If another comes next, it takes nothing and returns nil.
func (p *parser) macroStatement() Node {
	rest := *p
	if rest.accept("DROP MACRO", "DROP FUNCTION") {
		*p = rest
		drop := &DropMacro{Table: p.accept("TABLE"), IfExists: p.accept("IF EXISTS"), Name: p.name()}
		p.accept("CASCADE", "RESTRICT")
		return drop
	}
	if !rest.accept("CREATE") {
		return nil
	}
	create := &CreateMacro{Replace: rest.accept("OR REPLACE"), Temporary: rest.accept("TEMPORARY", "TEMP", "LOCAL TEMPORARY")}
	if !rest.accept("MACRO", "FUNCTION") {
		return nil
	}
	*p = rest
	create.IfNotExists, create.Name = p.accept("IF NOT EXISTS"), p.name()
	if create.Replace && create.IfNotExists {
		p.fail(fault.Invalid.Errorf("OR REPLACE and IF NOT EXISTS contradict each other"))
	}
	create.Macro = p.macro()
	return create
}

func (p *parser) macro() *Macro {
	macro := &Macro{Definition: new(*p).text("a list of parameters")}
	switch {
	case len(macro.Definition) > maxMacroBytes:
		p.fail(fault.Exhausted.Errorf("a macro's definition can have at most 256 KiB"))
	case p.has("$", "?") || p.count("input ( )") > 0:
		p.fail(fault.Invalid.Errorf("a macro cannot use a statement's parameters or input(); pass them as arguments"))
	}
	for more := true; more && p.err == nil; more = p.accept(",") {
		overload := Overload{Parameters: p.parenthesized().macroParameters()}
		if p.at("RETURNS") || p.at("LANGUAGE") {
			p.unsupported("functions with RETURNS or LANGUAGE are not supported; write CREATE MACRO f(a, b) AS a + b")
		}
		p.expect("AS")
		isTable := p.accept("TABLE")
		if macro.Overloads != nil && isTable != macro.Table {
			p.fail(fault.Invalid.Errorf("the overloads of a macro must all be scalar, or all be tables"))
		}
		if macro.Table = isTable; isTable {
			overload.Body = p.until(p.startsOverload).query()
		} else {
			overload.Body = p.before(",").userSQL("an expression")
		}
		if slices.ContainsFunc(macro.Overloads, func(o Overload) bool { return len(o.Parameters) == len(overload.Parameters) }) {
			p.unsupported("the overloads of a macro must differ in their number of parameters; " +
				"to go by type, use CASE with typeof, or give them different names")
		}
		if macro.Overloads = append(macro.Overloads, overload); len(macro.Overloads) > maxOverloads {
			p.fail(fault.Exhausted.Errorf("a macro can have at most %d overloads", maxOverloads))
		}
	}
	return macro
}

// startsOverload reports whether token i is the comma before the next overload of a table macro.
func (p *parser) startsOverload(i int) bool {
	if !p.from(i).at(", (") {
		return false
	}
	rest := p.from(i + 1).trial()
	rest.parenthesized()
	return rest.at("AS TABLE")
}

func (p *parser) macroParameters() (parameters []MacroParameter) {
	if p.done() {
		return nil
	}
	p.each(func(item *parser) {
		parameter := MacroParameter{Name: item.identifier()}
		if typeName := item.before(":=", "=>"); !typeName.done() {
			parameter.Type = typeName.userSQL("a type")
		}
		if item.accept(":=", "=>") {
			parameter.Default = item.userSQL("a default")
		}
		switch {
		case len(parameters) == maxMacroParameters:
			p.fail(fault.Exhausted.Errorf("a macro can have at most %d parameters", maxMacroParameters))
		case slices.ContainsFunc(parameters, func(other MacroParameter) bool { return strings.EqualFold(other.Name, parameter.Name) }):
			p.fail(fault.Invalid.Errorf("the macro has the parameter %s twice", parameter.Name))
		case parameter.Default == "" && parameters != nil && parameters[len(parameters)-1].Default != "":
			p.fail(fault.Invalid.Errorf("the parameter %s needs a default, since one before it has one", parameter.Name))
		}
		parameters = append(parameters, parameter)
	})
	return parameters
}

// signature spells the parameters, for an error.
func (o Overload) signature() string {
	items := make([]string, len(o.Parameters))
	for i, parameter := range o.Parameters {
		if items[i] = parameter.Name; parameter.Default != "" {
			items[i] += " := " + string(parameter.Default)
		}
	}
	return "(" + strings.Join(items, ", ") + ")"
}
