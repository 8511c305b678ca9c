package dataflow

import (
	"cmp"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/service/pgsync"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/sql/transform"
)

// rowsOf returns those of any step but a load.
func (p *pass) rowsOf(n *node) (*rows, error) {
	var sql syntax.UserSQL
	var err error
	switch n.Kind {
	case kindPostgres:
		return p.readPostgres(n)
	case kindAddress:
		return p.checkAddresses(n)
	case kindQuery:
		sql, err = p.query(n)
	case kindFile:
		sql, err = p.sentFile(n)
	default:
		sql, err = p.call(n)
	}
	if err != nil {
		return nil, err
	}
	return p.describe(n, sql)
}

func (p *pass) query(n *node) (syntax.UserSQL, error) {
	sql, err := p.flow.withValues(p.conn, n.fields.get(kindQuery).Value)
	if err != nil {
		return "", err
	}
	script, err := syntax.Parse(p.conn, sql)
	if err != nil {
		return "", err
	}
	if len(script) == 1 && len(script[0].Params) == 0 {
		if query, ok := script[0].Node.(*syntax.Query); ok && query.Explain == "" {
			return query.SQL, nil
		}
	}
	return "", fault.Invalid.Errorf("query: it must be one query, whose parameters are written $name; to change a table, add a load")
}

// expression fills the flow's parameters into a field's SQL, and checks that it can stand in parentheses.
func (p *pass) expression(text string) (syntax.UserSQL, error) {
	text, err := p.flow.withValues(p.conn, text)
	if err != nil {
		return "", err
	}
	return syntax.ParseCondition(p.conn, text)
}

func (p *pass) sentFile(n *node) (syntax.UserSQL, error) {
	if p.inputs[n.Name] == "" {
		return "", fault.Invalid.Errorf("file: it is read by the client, so use flightlake run, or name a table that has its rows in inputs; " +
			"for a file on the server, write a query with read_csv")
	}
	name, err := syntax.ParseName(p.conn, p.inputs[n.Name])
	if err != nil {
		return "", err
	}
	return name.Rows(), nil
}

// call spells a transform as SQL.
func (p *pass) call(n *node) (syntax.UserSQL, error) {
	var arguments []string
	for _, input := range n.inputs {
		arguments = append(arguments, quote.Text(input))
	}
	_, options := transform.Parameters(n.Kind)
	for _, e := range n.fields {
		name := e.key.Value
		if name == n.Kind && n.inputs == nil {
			name = options[0]
		}
		if !slices.Contains(options, name) {
			continue
		}
		value, err := p.flow.literal(p.conn, e.value, slices.Contains(sqlArguments, e.key.Value))
		if err != nil {
			return "", err
		}
		arguments = append(arguments, quote.Name(name)+" => "+value)
	}
	return syntax.Sprintf("FROM %s(%s)", n.Kind, strings.Join(arguments, ", ")), nil
}

// readPostgres keeps the rows in a table, since a stream can be read only once and in one place.
func (p *pass) readPostgres(n *node) (*rows, error) {
	if user := p.writer().User; !user.RunsServer() {
		return nil, fault.Denied.Errorf("postgres: connecting to other servers is for admins of all schemas, which user %s is not", user.Name)
	}
	text, err := n.fields.text(kindQuery)
	if err == nil {
		text, err = p.flow.withValues(p.conn, text)
	}
	if err != nil {
		return nil, err
	}
	query, err := pgsync.OpenQuery(p.ctx, n.fields.get(kindPostgres).Value, text)
	if err != nil {
		return nil, err
	}
	defer query.Close()
	texts, err := query.Texts(p.ctx, p.checking)
	if err != nil {
		return nil, err
	}
	defer texts.Release()
	input, err := bind.NewInput(p.conn, p.conn.NewStream(p.ctx, texts))
	if err != nil {
		return nil, err
	}
	table, err := p.keep(query.Converted(input.Stream()))
	if err != nil {
		return nil, pgsync.Refusal(cmp.Or(texts.Err(), err))
	}
	return p.kept("FROM "+table, n.keys)
}

// kept returns rows whose SQL reads only the pass's own tables.
func (p *pass) kept(sql string, keys []string) (r *rows, err error) {
	r = &rows{Named: bind.Named{Finish: func(string) string { return sql }, Keys: keys, Stored: true}}
	r.columns, err = p.conn.Columns(p.ctx, sql, nil)
	return r, err
}
