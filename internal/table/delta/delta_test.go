package delta

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/parquet/footer"
	"github.com/flightlake/flightlake/scanplan"
)

var plain = Protocol{MinReaderVersion: 1, MinWriterVersion: 2}

func metadataWith(fields string, configuration map[string]string) Metadata {
	return Metadata{Format: format{Provider: "parquet"}, SchemaString: `{"type":"struct","fields":[` + fields + `]}`, Configuration: configuration}
}

func column(typeName, metadata string) string {
	return fmt.Sprintf(`{"name":"c","type":%q,"nullable":true,"metadata":{%s}}`, typeName, metadata)
}

// testLog is a table whose log a test writes.
type testLog struct {
	Table
	t *testing.T
}

func newLog(t *testing.T) testLog {
	return testLog{Table{Location: t.TempDir(), Permit: func(string) error { return nil }}, t}
}

func (l testLog) write(name string, data []byte) {
	require.NoError(l.t, os.MkdirAll(filepath.Dir(l.inLog(name)), 0o777))
	require.NoError(l.t, os.WriteFile(filepath.Clean(l.inLog(name)), data, 0o666))
}

func (l testLog) commit(version int64, actions ...action) {
	var lines []byte
	for _, a := range actions {
		line, err := json.Marshal(a)
		require.NoError(l.t, err)
		lines = append(append(lines, line...), '\n')
	}
	l.write(commitName(version), lines)
}

func (l testLog) parquet(name string, actions ...action) {
	data, err := encodeCheckpoint(actions)
	require.NoError(l.t, err)
	l.write(name, data)
}

func (l testLog) paths(version int64) (paths []string) {
	s, err := l.Open(l.t.Context(), version)
	require.NoError(l.t, err)
	for _, file := range s.Files {
		paths = append(paths, strings.TrimPrefix(file.Location, l.Location+"/"))
	}
	return paths
}

func add(path string) action { return action{Add: &Add{Path: path}} }

func start(more ...action) []action {
	return append([]action{{Protocol: &plain}, {Metadata: new(metadataWith(column("long", ""), nil))}}, more...)
}

func TestReplayAndEachKindOfCheckpoint(t *testing.T) {
	l := newLog(t)
	l.commit(0, start(add("a%20b"), add("c"))...)
	l.commit(1, action{Remove: &remove{Path: "file://" + l.Location + "/c"}}, add("d"))
	require.Equal(t, []string{"a b", "d"}, l.paths(Latest))

	l.parquet("00000000000000001998.checkpoint.0000000001.0000000002.parquet", start(add("e"))...)
	l.parquet("00000000000000001998.checkpoint.0000000002.0000000002.parquet", add("f"))
	l.commit(1999, add("g"))
	l.commit(2000, action{Remove: &remove{Path: "e"}})
	l.parquet("00000000000000002000.checkpoint.0000000001.0000000002.parquet", start()...) // Its other part is missing.
	for _, hint := range []string{`{"version":1998}`, `{"version":2000}`, `{"version":5000}`, `{"vers`} {
		l.write(lastCheckpointName, []byte(hint))
		require.Equal(t, []string{"f", "g"}, l.paths(Latest), hint)
		require.Equal(t, []string{"a b", "c"}, l.paths(0), hint)
	}
	_, err := l.Open(t.Context(), 5)
	require.ErrorContains(t, err, "no longer has version 5; the next that can be read is 1998")

	l.parquet("_sidecars/s.parquet", add("h"))
	l.commit(2001, start()...)
	head, err := os.ReadFile(l.inLog(commitName(2001)))
	require.NoError(t, err)
	l.write("00000000000000002001.checkpoint."+uuid.NewString()+".json", append(head, `{"sidecar":{"path":"s.parquet"}}`...))
	require.Equal(t, []string{"h"}, l.paths(Latest))
}

func TestADamagedLogIsAnError(t *testing.T) {
	for name, content := range map[string]string{
		commitName(1): `{"add":{"pa`, commitName(2): "{}", "00000000000000000000.checkpoint.parquet": "PAR1", commitName(0): "",
	} {
		l := newLog(t)
		l.commit(0, start()...)
		l.write(name, []byte(content))
		_, err := l.Open(t.Context(), Latest)
		require.ErrorContains(t, err, "0000000000000000000", name)
	}
}

func TestACheckpointKeepsAllButExpiredTombstones(t *testing.T) {
	l := newLog(t)
	kept := &Add{Path: "a", PartitionValues: map[string]*string{"p": nil, "q": new("")}, Size: 5, Stats: "{}", Tags: map[string]*string{"k": new("v")},
		DeletionVector: &vector{"u", "x", new(int32(0)), 3, 1}}
	l.commit(0, start(action{Add: kept}, action{Txn: &txn{"app", 7, 0}}, action{Domain: &domain{"d", "{}", false}},
		action{Remove: &remove{Path: "old", DeletionTimestamp: 1}}, action{Remove: &remove{Path: "new", DeletionTimestamp: time.Now().UnixMilli()}})...)
	for version := range int64(defaultCheckpointInterval) {
		l.commit(version+1, action{})
	}
	require.NoError(t, l.checkpoint(t.Context(), defaultCheckpointInterval))
	require.NoError(t, os.Remove(l.inLog(commitName(0))))
	s, err := l.Open(t.Context(), Latest)
	require.NoError(t, err)
	require.Equal(t, []any{*kept, plain, int64(7), "{}", 1}, []any{s.Files[0].Add, s.Protocol, s.txns["app"].Version, s.domains["d"].Configuration, len(s.tombstones)})
}

func TestFeaturesAreRefusedByName(t *testing.T) {
	listing := func(readers []string, writers ...string) Protocol {
		return Protocol{3, 7, readers, append(writers, readers...)}
	}
	long := column("long", "")
	for _, c := range []struct {
		protocol      Protocol
		column        string
		configuration map[string]string
		want          string
	}{
		{Protocol{MinReaderVersion: 4}, long, nil, "reader version 4"},
		{Protocol{MinReaderVersion: 1, MinWriterVersion: 8}, long, nil, "writer version 8"},
		{listing([]string{"typeWidening", "catalogManaged", "timestampNtz"}), long, nil, "for reading: catalogManaged, typeWidening"},
		{listing([]string{"variantType"}), column("variant", ""), nil, `column "c" has the type variant`},
		{listing([]string{"v2Checkpoint"}, "rowTracking"), long, nil, "for writing: rowTracking, v2Checkpoint"},
		{listing([]string{"columnMapping"}), long, map[string]string{"delta.columnMapping.mode": "name"}, "columnMapping (mode name)"},
		{plain, long, map[string]string{"delta.constraints.big": "c > 1"}, "checkConstraints (constraint big)"},
		{plain, long, map[string]string{"delta.appendOnly": "TRUE"}, "delta.appendOnly"},
		{plain, long, map[string]string{"delta.enableChangeDataFeed": "true"}, "changeDataFeed"},
		{plain, column("long", `"delta.invariants":"x"`), nil, "invariants (column c)"},
		{plain, column("long", `"delta.identity.start":1`), nil, "identityColumns (column c)"},
		{plain, column("long", `"delta.generationExpression":"1"`), nil, "generatedColumns (column c)"},
		{plain, column("long", `"CURRENT_DEFAULT":"1"`), nil, "allowColumnDefaults (column c)"},
		{plain, column("void", ""), nil, "type void"},
	} {
		d, err := newDefinition(c.protocol, metadataWith(c.column, c.configuration))
		if err == nil {
			err = d.CheckWritable(ChangesRows)
		}
		require.ErrorContains(t, err, c.want)
	}
}

func TestAnUpgradeKeepsTheFeaturesThatAVersionImplied(t *testing.T) {
	d, err := newDefinition(Protocol{MinReaderVersion: 1, MinWriterVersion: 3}, metadataWith(column("long", `"comment":"kept"`), nil))
	require.NoError(t, err)
	d, err = d.Evolve([]types.Column{{Name: "at", Type: types.Of(iceberg.TimestampType{})}})
	require.NoError(t, err)
	require.Equal(t, Protocol{3, 7, []string{"timestampNtz"}, []string{"appendOnly", "invariants", "checkConstraints", "timestampNtz"}}, d.Protocol)
	require.Contains(t, d.Metadata.SchemaString, `"comment":"kept"`)
}

func TestColumnsAreMatchedAsTheModeSays(t *testing.T) {
	stored := []footer.Column{{Name: "C", ID: 1}, {Name: "col-1", ID: footer.NoID}, {Name: "other", ID: 8}}
	for want, mode := range []string{"none", "name", "id"} {
		mapped := column("long", `"delta.columnMapping.id":8,"delta.columnMapping.physicalName":"col-1"`)
		d, err := newDefinition(Protocol{MinReaderVersion: 2}, metadataWith(mapped, map[string]string{"delta.columnMapping.mode": mode}))
		require.NoError(t, err)
		require.Equal(t, want, slices.IndexFunc(d.Identify(stored), func(c footer.Column) bool { return c.ID == d.Schema.Field(0).ID }), mode)
	}
}

func TestLooseStatisticsKeepTheFile(t *testing.T) {
	for _, c := range []struct {
		typeName, lower, upper, value string
		kept                          bool
	}{
		{"long", "1", "9007199254740993", "9007199254740993", true},
		{"long", "1", "9007199254740993", "9007199254740994", false},
		{"long", "null", `"?"`, "0", true},
		{"string", `"a"`, `"abc"`, "abcd", true},
		{"string", `"a"`, `"abc\ufffd"`, "abc😀", true},
		{"string", `"a"`, `"abc"`, "abd", false},
		{"timestamp", `"2020-01-01T00:00:00.000Z"`, `"2020-01-01T01:00:00.001+01:00"`, "2020-01-01 00:00:00.001999", true},
		{"timestamp", `"2020-01-01T00:00:00.000Z"`, `"2020-01-01T01:00:00.001+01:00"`, "2020-01-01 00:00:00.002", false},
		{"decimal(5,2)", "1.2300000000000002", "1.2299999999999998", "1.23", true},
		{"decimal(5,2)", "1.23", "1.23", "1.24", false},
		{"decimal(38,0)", "1e20", "1e20", "100000000000000000001", true},
		{"double", "1", "2", "NaN", true},
		{"double", `"NaN"`, `"NaN"`, "1", true},
		{"float", "0.10000000149011612", "0.1", "0.1", true},
		{"date", `"2020-01-01"`, `"2020-01-02"`, "2020-01-03", false},
	} {
		d, err := newDefinition(plain, metadataWith(column(c.typeName, ""), nil))
		require.NoError(t, err)
		file := &File{Add: Add{Stats: fmt.Sprintf(`{"numRecords":2,"minValues":{"c":%s},"maxValues":{"c":%s}}`, c.lower, c.upper)}}
		kept, err := d.matching([]*File{file}, scanplan.In(1, parseValue(c.value, d.Schema.Field(0).Type)))
		require.NoError(t, err)
		require.Equal(t, c.kept, len(kept) == 1, "%+v", c)
	}
}

func encodeZ85(data []byte) (text string) {
	for chunk := range slices.Chunk(append(data, make([]byte, -len(data)&3)...), 4) {
		for word, unit := binary.BigEndian.Uint32(chunk), uint32(85*85*85*85); unit > 0; unit /= 85 {
			text += string(z85[word/unit%85])
		}
	}
	return text
}

func TestDeletionVectorsWhereverTheyAre(t *testing.T) {
	l, id, positions := newLog(t), uuid.New(), dv.NewRoaringPositionBitmap()
	positions.Set(3)
	framed, err := dv.SerializeDV(positions)
	require.NoError(t, err)
	name, size := "ab/deletion_vector_"+id.String()+".bin", int32(len(framed)-frameBytes)
	l.write("../"+name, append([]byte{1}, framed...))
	marked := func(path string, v *vector) action {
		return action{Add: &Add{Path: path, Stats: `{"numRecords":5}`, DeletionVector: v}}
	}
	l.commit(0, start(add("a"), marked("b", &vector{"p", l.Location + "/" + name, new(int32(1)), size, 1}),
		marked("c", &vector{"i", encodeZ85(slices.Clone(framed[4 : 4+size])), nil, size, 1}))...)
	l.commit(1, marked("a", &vector{"u", "ab" + encodeZ85(id[:]), new(int32(1)), size, 1}), action{Remove: &remove{Path: "a"}})
	s, err := l.Open(t.Context(), Latest)
	require.NoError(t, err)
	plan, err := s.Plan(scanplan.Filter{})
	require.NoError(t, err)
	deleted, err := s.Deleted(t.Context(), plan.Files)
	require.NoError(t, err)
	require.Len(t, deleted, 3)
	for _, set := range deleted {
		require.Equal(t, []uint64{3}, slices.Collect(set.Positions()))
	}
}

func TestACommitToATableThatWasReplacedConflicts(t *testing.T) {
	l := newLog(t)
	l.commit(0, start(add("a"))...)
	s, err := l.Open(t.Context(), Latest)
	require.NoError(t, err)
	l.commit(0, start(add("b"))...)
	_, err = (&Change{Base: s, Definition: s.Definition, Add: []Add{{Path: "c"}}}).Commit(t.Context())
	require.ErrorIs(t, err, fault.Conflict)
}
