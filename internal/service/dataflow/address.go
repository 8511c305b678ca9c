package dataflow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/service/address"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

var (
	addressParts = []string{"lines", "locality", "administrative_area", "postal_code", "region_code"}

	addressColumns = slices.Concat(
		inspect.Texts("status", "message", "formatted"), inspect.Columns("VARCHAR[]", "lines"), inspect.Texts(addressParts[1:]...), inspect.Columns("DOUBLE", "latitude", "longitude"))
)

// addressRules give the verdicts, which join any that the rows have from upstream.
const addressRules = `fail => {address: 'address_status NOT IN (''invalid'', ''error'')'}, warn => {address_confirmed: 'address_status <> ''unconfirmed'''}`

// addressesAtOnce bounds the text of the SQL that brings in answers.
const addressesAtOnce = 20_000

// checkAddresses stages its input, sends the distinct addresses, and joins the answers to the rows.
func (p *pass) checkAddresses(n *node) (*rows, error) {
	if p.config.Addresses == nil {
		return nil, fault.Unsupported.Errorf("address: no service is configured; start flightlake with address_key")
	}
	if err := p.writer().User.Require(auth.Writer, "validate addresses"); err != nil {
		return nil, err
	}
	query, parts, err := p.addressQuery(n)
	if err != nil {
		return nil, err
	}
	input, err := p.describe(n, query)
	if err != nil {
		return nil, err
	}
	items := []string{"r.* EXCLUDE (" + quote.Names(parts) + ")"}
	for _, column := range addressColumns {
		items = append(items, "a."+column.Name+" AS address_"+column.Name)
		if input.has("address_" + column.Name) {
			return nil, fault.Invalid.Errorf("%s already has the column %q; leave it out, or rename it", n.inputs[0], "address_"+column.Name)
		}
	}
	if p.checking {
		input.Query, input.Finish = "", func(string) string { return types.NoRows(input.columns) }
	} else if err := p.stage(input, false); err != nil {
		return nil, err
	}
	answers, err := p.answers(input.Finish(""), parts)
	if err != nil {
		return nil, err
	}
	joined, err := p.kept(fmt.Sprintf("SELECT %s FROM (%s) AS r JOIN (%s) AS a USING (%s)", strings.Join(items, ", "), input.Finish(""), answers, quote.Names(parts)), input.Keys)
	if err != nil {
		return nil, err
	}
	names := func(string) (*bind.Named, error) { return &joined.Named, nil }
	q, err := p.writer().Planner.Bind(p.ctx, "FROM validate('addresses', "+addressRules+")", bind.Options{Names: names})
	if err != nil {
		return nil, err
	}
	return p.kept(q.SQL, input.Keys)
}

// addressQuery adds the parts of the address to the input, as texts that are never NULL. The lines come last.
func (p *pass) addressQuery(n *node) (query syntax.UserSQL, parts []string, err error) {
	name, err := syntax.ParseName(p.conn, n.inputs[0])
	if err != nil {
		return "", nil, err
	}
	items := []syntax.UserSQL{"*"}
	for _, part := range append(slices.Clone(addressParts[1:]), addressParts[0]) {
		expressions, err := n.fields.texts(part)
		switch {
		case err != nil:
			return "", nil, err
		case part == "lines" && expressions == nil:
			return "", nil, fault.Invalid.Errorf("it needs lines: the column with the street, or with the whole address")
		case part != "lines" && len(expressions) > 1:
			return "", nil, fault.Invalid.Errorf("%s: it takes one column or expression", part)
		case expressions == nil:
			expressions = []string{"NULL"}
		}
		for _, text := range expressions {
			expression, err := p.expression(text)
			if err != nil {
				return "", nil, fmt.Errorf("%s: %w", part, err)
			}
			parts = append(parts, fmt.Sprint(types.Hidden, "part", len(parts)))
			items = append(items, syntax.Sprintf("coalesce(CAST((%s) AS VARCHAR), '') AS %s", expression, quote.Name(parts[len(parts)-1])))
		}
	}
	return "SELECT " + syntax.Join(items, ", ") + " " + name.Rows(), parts, nil
}

// answers returns the query for the parts of each distinct address, with what the service says of it.
func (p *pass) answers(input string, parts []string) (string, error) {
	distinct, err := p.conn.Varchars(p.ctx, "SELECT DISTINCT "+quote.Names(parts)+" FROM ("+input+")", nil)
	if err != nil {
		return "", err
	}
	addresses, listed := make([]address.Address, len(distinct)), make([][]any, len(distinct))
	for i, row := range distinct {
		addresses[i] = address.Address{Locality: row[0].String, AdministrativeArea: row[1].String, PostalCode: row[2].String, RegionCode: row[3].String}
		for j, part := range row {
			listed[i] = append(listed[i], part.String)
			if j >= 4 {
				addresses[i].Lines = append(addresses[i].Lines, part.String)
			}
		}
	}
	results, err := p.config.Addresses.Validate(p.ctx, addresses, p.verdicts)
	if err != nil {
		return "", err
	}
	for i, r := range results {
		var latitude, longitude any
		if r.Located {
			latitude, longitude = r.Latitude, r.Longitude
		}
		a := r.Standardized
		listed[i] = append(listed[i], r.Status, inspect.OrNull(r.Message), inspect.OrNull(r.Formatted), a.Lines,
			inspect.OrNull(a.Locality), inspect.OrNull(a.AdministrativeArea), inspect.OrNull(a.PostalCode), inspect.OrNull(a.RegionCode), latitude, longitude)
	}
	listing := inspect.Listing{Columns: append(inspect.Texts(parts...), addressColumns...)}
	table, err := p.keep(listing.SQL())
	for listing.Rows = range slices.Chunk(listed, addressesAtOnce) {
		if err == nil {
			_, err = p.conn.Exec(p.ctx, "INSERT INTO "+table+" "+listing.SQL(), nil)
		}
	}
	return "FROM " + table, err
}
