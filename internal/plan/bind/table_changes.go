package bind

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan/changefeed"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scanplan"
	"github.com/flightlake/flightlake/scd"
)

var changesParameters = slices.Concat(inspect.Texts("table", "after", "until"), inspect.Columns("BOOLEAN", "each_commit"), inspect.Columns("JSON", "keys"))

// Changes returns the rows of a query that a feed has made.
func Changes(feed *changefeed.Feed, query syntax.UserSQL) *Named {
	return &Named{Query: query, plain: true, Names: func(name string) (*Named, error) {
		if layer := feed.Layer(name); layer != nil {
			return &Named{Target: layer}, nil
		}
		return nil, nil
	}}
}

// bindTableChanges puts the query for a feed in the place of each call of table_changes.
func (q *Query) bindTableChanges(ctx context.Context) (edits []syntax.Edit, _ error) {
	for _, call := range q.Tree.Calls {
		if call.Name != syntax.TableChanges {
			continue
		}
		if call.End == 0 {
			return nil, call.ErrUnreadable()
		}
		relation := q.binding.Conn.NewRelation(call.Name)
		changes, err := q.binding.tableChanges(ctx, call)
		if err == nil {
			err = q.addNamed(ctx, relation, changes)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", call.Name, err)
		}
		edits = append(edits, syntax.Edit{Start: call.Start, End: call.End, Text: relation.Name()})
	}
	return edits, nil
}

func (b *binding) tableChanges(ctx context.Context, call syntax.Call) (*Named, error) {
	for i, argument := range call.Arguments {
		if err := b.checkName(argument.Value); err != nil && (argument.Name == "table" || argument.Name == "" && i == 0) {
			return nil, err
		}
	}
	args, err := b.arguments(ctx, changesParameters, 2, b.changesArguments(call))
	if err != nil {
		return nil, err
	}
	t, err := b.changedTable(ctx, args["table"])
	if err != nil {
		return nil, err
	}
	keys, err := pairingKeys(t, args["keys"])
	if err != nil {
		return nil, err
	}
	table, to := source.Iceberg{Env: b.Statement, Table: t}, t.Head()
	from, err := changefeed.End(ctx, table, args["after"])
	if until, given := args["until"]; !given {
		table.NoteRead(scanplan.Filter{})
	} else if err == nil {
		if to, err = changefeed.End(ctx, table, until); err == nil {
			err = changefeed.CheckOrder(t, from, to)
		}
	}
	if err != nil {
		return nil, err
	}
	feed, err := changefeed.Between(ctx, table, from, to, args["each_commit"] == "true")
	if err != nil {
		return nil, err
	}
	return Changes(feed, feed.Changes(keys)), nil
}

// changesArguments returns those of a call, with each end that is a time written out in full. A date could pass for a tag.
func (b *binding) changesArguments(call syntax.Call) (given []syntax.Argument) {
	for i, option := range call.Arguments {
		value := syntax.UserSQL(option.Value)
		switch isEnd := option.Name == "after" || option.Name == "until" || option.Name == "" && (i == 1 || i == 2); {
		case !isEnd:
		case b.describing: // The columns are the same for any ends, which may not be known yet.
			value = "0"
		default:
			if _, isLiteral := syntax.PlainLiteral(b.Conn, value); isLiteral {
				break
			}
			value = syntax.Sprintf("SELECT CAST(v AS VARCHAR) || if(typeof(v) = 'DATE', ' 00:00:00', '') FROM (SELECT (%s) AS v)", value)
		}
		given = append(given, syntax.Argument{Name: option.Name, Value: value})
	}
	return given
}

func (b *binding) changedTable(ctx context.Context, text string) (*catalog.Table, error) {
	name, err := syntax.ParseName(b.Conn, text)
	if err != nil {
		return nil, err
	}
	entry, err := b.Lookup(ctx, name)
	if err == nil && (entry.Table == nil || entry.Table.View != nil) {
		return nil, fault.Invalid.Errorf("%s is no table, and so has no snapshots to compare", entry.Name)
	}
	return entry.Table, err
}

// pairingKeys returns the fields that a JSON list names, or else those of the table's own key if it has one.
func pairingKeys(t *catalog.Table, list string) ([]iceberg.NestedField, error) {
	var options scd.Options
	if list != "" {
		if json.Unmarshal([]byte(list), &options.Keys) != nil || len(options.Keys) == 0 {
			return nil, fault.Invalid.Errorf("keys must be a list of columns, such as ['id']")
		}
		return types.FindFields(t.Schema.Fields(), options.Keys)
	}
	if err := resolve.DefaultKeys(t, &options); err != nil || options.Keys == nil {
		return nil, err
	}
	keys, _ := types.FindFields(t.Schema.Fields(), options.Keys) // Keys that are gone pair nothing.
	return keys, nil
}
