package dml

import (
	"context"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/constraint"
	"github.com/flightlake/flightlake/scd"
)

// An identity is numbered as APPLY numbers surrogate keys: from past the furthest value in the column, and past a table property
// that remembers numbers whose rows may be gone. The commit that adds the rows also moves the property, and conflicts if another
// has moved it first. So no two commits have the same number, on any branch and from any server, and a write that fails uses none.

// numbering is a query, some of whose rows are to get numbers.
type numbering struct {
	rows string
	// repeatable says that the query gives the same rows each time that it runs.
	repeatable bool
	// wanted is the condition for those rows, with %s for the column.
	wanted string
	// ordered gives out the numbers in the order of the values that they replace.
	ordered bool
}

// hasIdentity reports whether a table, which may be nil, has such a column. A write to it must be able to run again.
func hasIdentity(t *catalog.Table) bool {
	if t == nil {
		return false
	}
	rules, _ := constraint.Read(t) // The write reports the error.
	for _, column := range rules.Columns {
		if column.Identity != nil {
			return true
		}
	}
	return false
}

// ignoringIdentities returns options under which the source of an APPLY may lack the table's identity columns.
func ignoringIdentities(options scd.Options, t *catalog.Table, source []string) scd.Options {
	rules, _ := constraint.Read(t) // The write reports the error.
	for _, field := range t.Schema.Fields() {
		if rules.Columns[field.ID].Identity != nil && quote.Match(field.Name, slices.Concat(source, options.Keys)) < 0 {
			options.IgnoredColumns = append(slices.Clip(options.IgnoredColumns), field.Name)
		}
	}
	return options
}

// number returns a query for the rows, with new numbers in some identity columns.
func (r *Runner) number(ctx context.Context, t *catalog.Table, fields []iceberg.NestedField, n numbering) (string, error) {
	if len(fields) == 0 || n.rows == "" {
		return n.rows, nil
	}
	rules, err := constraint.Read(t)
	relation := "(" + n.rows + ")"
	if err == nil && !n.repeatable {
		relation, _, err = r.Planner.Stage(ctx, n.rows)
	}
	if err != nil {
		return "", err
	}
	var columns []string
	for _, field := range fields {
		name, identity := quote.Name(field.Name), *rules.Columns[field.ID].Identity
		wanted, order := strings.ReplaceAll(n.wanted, "%s", name), ""
		if n.ordered {
			order = "ORDER BY " + name
		}
		first, err := r.reserve(ctx, t, field, identity, relation, wanted)
		if err != nil {
			return "", about(t, err)
		}
		number := fmt.Sprintf("%s + %d * CAST(count(CASE WHEN %s THEN 1 END) OVER (%s ROWS UNBOUNDED PRECEDING) - 1 AS HUGEINT)",
			first, identity.Increment, wanted, order)
		columns = append(columns, fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END AS %[3]s", wanted, types.Cast(number, types.Of(field.Type)), name))
	}
	return "SELECT * REPLACE (" + strings.Join(columns, ", ") + ") FROM " + relation, nil
}

// reserve takes a number for each row of a relation that wants one, and returns the first.
func (r *Runner) reserve(ctx context.Context, t *catalog.Table, field iceberg.NestedField, identity constraint.Identity, relation, wanted string) (*big.Int, error) {
	name, property := quote.Name(field.Name), constraint.LastNumberProperty(field.ID)
	furthest, notBefore := "max", ">="
	if identity.Increment < 0 {
		furthest, notBefore = "min", "<="
	}
	own, err := r.Conn.Strings(ctx, fmt.Sprintf("SELECT count(*) FILTER (%s), %s(%s) FILTER (NOT (%[1]s)) FROM %[4]s", wanted, furthest, name, relation), r.Params)
	if err != nil || own[0][0].String == "0" {
		return new(big.Int), err
	}
	last := t.Metadata.Properties()[property]
	first := nextAfter(identity, last, own[0][1].String)
	// Only values that were given, or that another engine wrote, can be this far, so the condition usually leaves no file to read.
	reader := Runner{Writer: r.Writer}
	reader.Planner = r.Planner.Unlimited()
	reader.aimAt(t.At(t.Head(), t.Schema), change.Insert)
	stored, err := reader.fetch(ctx, syntax.Sprintf("SELECT %s(%s) FROM %s WHERE %[2]s %[4]s %[5]s", furthest, name, bind.TableName, notBefore, first))
	if err != nil {
		return nil, err
	}
	first = nextAfter(identity, last, own[0][1].String, stored[0][0].String)
	end, _ := new(big.Int).SetString(own[0][0].String, 10)
	end.Sub(end, big.NewInt(1)).Mul(end, big.NewInt(identity.Increment)).Add(end, first)
	if !fits(first, field) || !fits(end, field) {
		return nil, fault.Invalid.Errorf("column %q: the identity has reached %s, which does not fit %s", field.Name, end, types.Declared(field.Type))
	}
	r.Txn.Edit(t.Ident, func(latest *catalog.Table) ([]table.Update, error) {
		if latest.Metadata.Properties()[property] != last {
			return nil, fault.Conflict.Errorf("another writer has taken the same numbers for column %q of table %s", field.Name, t.Ident)
		}
		return []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{property: end.String()})}, nil
	})
	return first, nil
}

// nextAfter returns the first number of an identity's series that is past all the given ones, each of which may be "".
func nextAfter(identity constraint.Identity, taken ...string) *big.Int {
	next, step := big.NewInt(identity.Start), big.NewInt(identity.Increment)
	for _, text := range taken {
		if value, ok := new(big.Int).SetString(text, 10); ok && value.Cmp(next) != -step.Sign() {
			steps := value.Sub(value, next).Quo(value, step)
			next.Add(next, step).Add(next, steps.Mul(steps, step))
		}
	}
	return next
}

func fits(n *big.Int, field iceberg.NestedField) bool {
	return n.IsInt64() && (types.Of(field.Type).Kind == types.BigInt || math.MinInt32 <= n.Int64() && n.Int64() <= math.MaxInt32)
}
