package syntax

import (
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/duckdb"
)

// Procedure is CALL.
type Procedure struct {
	Name      string
	Arguments []Argument
}

// KillQuery is CALL kill_query(id).
type KillQuery struct{ ID UserSQL }

// Export is COPY … TO.
type Export struct {
	Query UserSQL
	Path  string
	// Options have only constants and names in their values.
	Options []Option
	// Delta is set for FORMAT delta.
	Delta *DeltaOptions
}

func (p *parser) call() Node {
	call := p.procedure()
	if call.Name != "kill_query" && call.Name != "sys.kill_query" {
		return call
	}
	if len(call.Arguments) != 1 || call.Arguments[0].Name != "" && call.Arguments[0].Name != "id" {
		p.fail(fault.Invalid.Errorf("kill_query takes one argument, an id from sys.queries"))
		return nil
	}
	return &KillQuery{call.Arguments[0].Value}
}

func (p *parser) procedure() *Procedure {
	call := &Procedure{Name: strings.ToLower(p.name().String())}
	if p.accept("( )") {
		return call
	}
	p.parenthesized().each(func(item *parser) {
		var argument Argument
		if len(item.tokens) > 1 && isWord(item.tokens[0]) && is(item.tokens[1], "=>", ":=", "=") {
			argument.Name = strings.ToLower(item.identifier())
			item.take(min(1, len(item.tokens)))
		}
		argument.Value = item.userSQL("an argument")
		call.Arguments = append(call.Arguments, argument)
	})
	return call
}

func (p *parser) export() *Export {
	export := &Export{}
	if p.at("(") {
		export.Query = p.parenthesized().query()
	} else {
		export.Query = "FROM " + p.before("(", "TO", "FROM").userSQL("a table")
		if p.at("(") {
			export.Query += " SELECT " + p.parenthesized().userSQL("columns")
		}
	}
	p.expect("TO")
	export.Path = p.word()
	p.accept("WITH")
	if !p.at("(") {
		return export
	}
	options := p.parenthesized()
	again := *options
	export.Options = copyOptions(options)
	if slices.ContainsFunc(export.Options, isDeltaFormat) {
		export.Delta = again.deltaOptions()
	}
	return export
}

func copyOptions(list *parser) (options []Option) {
	list.each(func(item *parser) {
		option := Option{Name: strings.ToLower(item.identifier())}
		for i, token := range item.tokens {
			isConstant := isWord(token) || token.Kind == duckdb.String || token.Kind == duckdb.Number
			if !isConstant && !is(token, ",", "*", ")") && (i > 0 || !is(token, "(")) || is(token, queryWords...) {
				item.unsupported("the option %s of COPY takes only constants and names of columns", option.Name)
			}
		}
		if !item.done() {
			option.Value = item.text("")
		}
		options = append(options, option)
	})
	return options
}

// ParseName reads a dotted name that was given as a string.
func ParseName(conn *duckdb.Conn, text string) (Name, error) {
	p, err := newParser(conn, text)
	if err != nil {
		return nil, err
	}
	name := p.name()
	p.expectEnd()
	if p.err != nil {
		return nil, fault.Invalid.Errorf(`%q is not a table's name, such as db.t or db."my table"`, text)
	}
	return name, nil
}

// ParseCondition checks that a condition given as a string can stand in parentheses within other SQL.
func ParseCondition(conn *duckdb.Conn, text string) (UserSQL, error) {
	p, err := newFragmentParser(conn, text)
	if err != nil {
		return "", err
	}
	condition := p.expression("a condition")
	return condition, p.err
}

// ArgumentForm tells how a function's argument is written.
type ArgumentForm int

// The forms.
const (
	OtherArgument ArgumentForm = iota
	// QueryArgument is a query in parentheses.
	QueryArgument
	// CallArgument is the call of a function.
	CallArgument
	// NameArgument is a dotted name.
	NameArgument
)

// FormOf returns the form of an argument of a parsed call.
func FormOf(conn *duckdb.Conn, argument string) ArgumentForm {
	p, err := newParser(conn, argument)
	if err != nil {
		return OtherArgument
	}
	form := QueryArgument
	if !p.at("(") || !is(p.tokens[1], queryWords...) && !is(p.tokens[1], "(") {
		p.name()
		if p.err == nil && p.done() {
			return NameArgument
		}
		form = CallArgument
	}
	p.parenthesized()
	if p.err != nil || !p.done() {
		return OtherArgument
	}
	return form
}
