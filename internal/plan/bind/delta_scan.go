package bind

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/sql/gate"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/delta"
)

var deltaParameters = []types.Column{{Name: "version", Type: types.Of(iceberg.Int64Type{})}}

// DeltaReads has, by location, the latest version of each Delta table as the statement first read it.
// Whoever commits to one deletes its entry.
func (b *Binder) DeltaReads() map[string]*delta.Snapshot { return b.deltaReads }

// bindDeltaScans puts a scan in the place of each call of delta_scan.
func (q *Query) bindDeltaScans(ctx context.Context) (edits []syntax.Edit, _ error) {
	for _, call := range q.Tree.Calls {
		if call.Name != gate.DeltaScan {
			continue
		}
		snapshot, err := q.binding.openDelta(ctx, call)
		if err != nil {
			return nil, err
		}
		relation := q.binding.Conn.NewRelation(call.Name)
		if err := q.addScan(relation, source.Delta(snapshot), nil); err != nil {
			return nil, err
		}
		q.text.scans[call.Start] = q.Scans[len(q.Scans)-1]
		edits = append(edits, syntax.Edit{Start: call.Start, End: call.End, Text: relation.Name()})
	}
	return edits, nil
}

func (b *binding) openDelta(ctx context.Context, call syntax.Call) (*delta.Snapshot, error) {
	if len(call.Paths) != 1 || len(call.Arguments) == 0 || call.Arguments[0].Name != "" {
		return nil, fault.Invalid.Errorf("write delta_scan('path') or delta_scan('path', version => n), with the path of one table written out")
	}
	location, err := b.Gate.CheckDeltaRead(b.User, call.Paths[0])
	if err != nil {
		return nil, err
	}
	version, err := b.deltaVersion(ctx, call.Arguments[1:])
	if err != nil {
		return nil, fmt.Errorf("delta_scan: %w", err)
	}
	if read := b.deltaReads[location]; read != nil && version == delta.Latest {
		return read, nil
	}
	snapshot, err := source.DeltaAt(b.Statement, location).Open(ctx, version)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", source.DeltaName(location), err)
	}
	if version == delta.Latest {
		b.deltaReads[location] = snapshot
	}
	return snapshot, nil
}

func (b *binding) deltaVersion(ctx context.Context, options []syntax.Option) (int64, error) {
	var given []syntax.Argument
	for _, option := range options {
		given = append(given, syntax.Argument{Name: option.Name, Value: syntax.UserSQL(option.Value)})
	}
	if len(given) == 0 || b.describing && slices.ContainsFunc(given, func(o syntax.Argument) bool { return syntax.HasParameters(b.Conn, o.Value) }) {
		return delta.Latest, nil
	}
	arguments, err := b.arguments(ctx, deltaParameters, 1, given)
	if err != nil {
		return 0, err
	}
	version, err := strconv.ParseInt(arguments["version"], 10, 64)
	if version < 0 {
		return 0, fault.Invalid.Errorf("version cannot be negative")
	}
	return version, err
}
