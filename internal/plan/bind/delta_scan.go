package bind

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/gate"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/delta"
)

var deltaParameters = []types.Column{{Name: "version", Type: types.Of(iceberg.Int64Type{})}}

// DeltaReads has, by location, the latest version of each Delta table as a statement first read it.
type DeltaReads map[string]*delta.Snapshot

// DeltaReads returns the statement's, which its views share.
func (s *Scope) DeltaReads() DeltaReads {
	if s.deltaReads == nil {
		s.deltaReads = DeltaReads{}
	}
	return s.deltaReads
}

// DeltaAt returns the place of a Delta table, at a location that the gate has allowed.
func (s *Scope) DeltaAt(location string) delta.Table {
	return delta.Table{Location: location, Store: s.Store, Permit: s.Gate.CheckDeltaFile, Cache: s.deltaLogs}
}

// bindDeltaScans puts a scan in the place of each call of delta_scan.
func (q *Query) bindDeltaScans(ctx context.Context) (edits []syntax.Edit, _ error) {
	for _, call := range q.Tree.Calls {
		if call.Name != gate.DeltaScan {
			continue
		}
		snapshot, err := q.scope.openDelta(ctx, call)
		if err != nil {
			return nil, err
		}
		table, err := DeltaTable(snapshot)
		if err != nil {
			return nil, err
		}
		relation := q.scope.Conn.NewRelation(call.Name)
		if err := q.addScan(relation, table, nil); err != nil {
			return nil, err
		}
		edits = append(edits, syntax.Edit{Start: call.Start, End: call.End, Text: relation.Name()})
	}
	return edits, nil
}

func (s *Scope) openDelta(ctx context.Context, call syntax.Call) (*delta.Snapshot, error) {
	if len(call.Paths) != 1 || len(call.Arguments) == 0 || call.Arguments[0].Name != "" {
		return nil, fault.Invalid.Errorf("write delta_scan('path') or delta_scan('path', version => n), with the path of one table written out")
	}
	location, err := s.Gate.CheckDeltaRead(s.User, call.Paths[0])
	if err != nil {
		return nil, err
	}
	version, err := s.deltaVersion(ctx, call.Arguments[1:])
	if err != nil {
		return nil, fmt.Errorf("delta_scan: %w", err)
	}
	if read := s.DeltaReads()[location]; read != nil && version == delta.Latest {
		return read, nil
	}
	snapshot, err := s.DeltaAt(location).Open(ctx, version)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", DeltaName(location), err)
	}
	if version == delta.Latest {
		s.DeltaReads()[location] = snapshot
	}
	return snapshot, nil
}

func (s *Scope) deltaVersion(ctx context.Context, given []syntax.Option) (int64, error) {
	if len(given) == 0 || s.Describing && slices.ContainsFunc(given, func(o syntax.Option) bool { return syntax.HasParameters(s.Conn, o.Value) }) {
		return delta.Latest, nil
	}
	arguments, err := s.Arguments(ctx, deltaParameters, 1, given)
	if err != nil {
		return 0, err
	}
	version, err := strconv.ParseInt(arguments["version"], 10, 64)
	if version < 0 {
		return 0, fault.Invalid.Errorf("version cannot be negative")
	}
	return version, err
}
