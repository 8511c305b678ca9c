package tests

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/flightlake/flightlake/internal/laketest"
)

// arrowSample is a valid column, as a type and its values in JSON.
type arrowSample struct {
	arrow.DataType
	values  string
	options []ipc.Option
}

func arrowSamples() map[string]arrowSample {
	const texts, lists = `["abc", null, "a text too long to inline"]`, `[[1, 2], null, [3, 4, 5]]`
	integer, text := arrow.PrimitiveTypes.Int32, arrow.BinaryTypes.String
	members := laketest.Schema("i", integer, "s", text).Fields()
	coded := &arrow.DictionaryType{IndexType: integer, ValueType: text}
	samples := map[string]arrowSample{}
	add := func(name string, t arrow.DataType, values string, options ...ipc.Option) {
		samples[name] = arrowSample{t, values, options}
	}
	add("integer", arrow.PrimitiveTypes.Int64, `[1, null, 3]`)
	add("boolean", arrow.FixedWidthTypes.Boolean, `[true, null, false]`)
	add("null", arrow.Null, `[null, null, null]`)
	add("decimal", &arrow.Decimal128Type{Precision: 20, Scale: 2}, `["1.5", null, "3"]`)
	add("time", arrow.FixedWidthTypes.Time64us, `[1, null, 3]`)
	add("date", arrow.FixedWidthTypes.Date32, `[1, null, 3]`)
	add("timestamp", arrow.FixedWidthTypes.Timestamp_ms, `[1, null, 3]`)
	add("fixed", &arrow.FixedSizeBinaryType{ByteWidth: 3}, `["YWJj", null, "ZGVm"]`)
	add("binary", arrow.BinaryTypes.Binary, `["YWJj", null, "ZGVm"]`)
	add("text", text, texts)
	add("large text", arrow.BinaryTypes.LargeString, texts)
	add("text view", arrow.BinaryTypes.StringView, texts)
	add("zstd", text, texts, ipc.WithZstd())
	add("lz4", text, texts, ipc.WithLZ4())
	add("dictionary", coded, texts)
	add("list", arrow.ListOf(integer), lists)
	add("large list", arrow.LargeListOf(integer), lists)
	add("list view", arrow.ListViewOf(integer), lists)
	add("fixed list", arrow.FixedSizeListOf(2, integer), `[[1, 2], null, [3, 4]]`)
	add("list of codes", arrow.ListOf(coded), `[["a", "b"], null, ["a", null]]`)
	add("struct", arrow.StructOf(members...), `[{"i": 1, "s": "a"}, null, {"i": 3}]`)
	add("map", arrow.MapOf(text, integer), `[[{"key": "a", "value": 1}, {"key": "b"}], null, []]`)
	add("runs", arrow.RunEndEncodedOf(integer, text), `["a", "a", "a", "a", "a", "b", "b"]`)
	add("union", arrow.SparseUnionOf(members, []arrow.UnionTypeCode{0, 1}), `[[1, "a"], [0, 7], [1, "b"]]`)
	return samples
}

// arrowMessages are an upload as it goes over the wire.
type arrowMessages []*flight.FlightData

func (m *arrowMessages) Send(message *flight.FlightData) error {
	*m = append(*m, &flight.FlightData{DataHeader: slices.Clone(message.DataHeader), DataBody: slices.Clone(message.DataBody)})
	return nil
}

func (s arrowSample) messages(t *testing.T) (messages arrowMessages) {
	column, _, err := array.FromJSON(memory.DefaultAllocator, s.DataType, strings.NewReader(s.values))
	require.NoError(t, err)
	schema := laketest.Schema("c", s.DataType)
	writer := flight.NewRecordWriter(&messages, append(s.options, ipc.WithSchema(schema))...)
	require.NoError(t, writer.Write(array.NewRecordBatch(schema, []arrow.Array{column}, int64(column.Len()))))
	require.NoError(t, writer.Close())
	return messages
}

// arrowDoors are the ways into a server that an upload can take.
var arrowDoors = []string{"ingest", "input()", "parameters of a write", "parameters of a query"}

// arrowTarget is the real binary, with too little memory to believe a message that claims gigabytes.
type arrowTarget struct {
	*laketest.Client
	t *testing.T
}

func newArrowTarget(t *testing.T) arrowTarget {
	server := laketest.Serve(t, "--warehouse", t.TempDir(), "--memory-limit", "256MiB", "--threads", "2", "--log-level", "error")
	require.NoError(t, unix.Prlimit(server.Pid(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: 3 << 30, Max: 3 << 30}, nil))
	target := arrowTarget{laketest.Dial(t, server.Address), t}
	target.Rows("CREATE TABLE t (c VARCHAR)")
	return target
}

func (a arrowTarget) send(door string, messages arrowMessages) error {
	ctx, cancel := context.WithTimeout(a.t.Context(), time.Minute)
	defer cancel()
	if door == "ingest" {
		return a.put(ctx, messages, &pb.CommandStatementIngest{Table: "ingested", TableDefinitionOptions: &flightsql.TableDefinitionOptions{
			IfNotExist: flightsql.TableDefinitionOptionsTableNotExistOptionCreate, IfExists: flightsql.TableDefinitionOptionsTableExistsOptionReplace,
		}})
	}
	statement, err := a.Prepare(ctx, map[string]string{
		"input()": "INSERT INTO t SELECT COLUMNS(*)::VARCHAR FROM input()", "parameters of a write": "INSERT INTO t SELECT ?::VARCHAR", "parameters of a query": "SELECT ?::VARCHAR",
	}[door])
	require.NoError(a.t, err)
	defer statement.Close(ctx)
	if door != "parameters of a query" {
		return a.put(ctx, messages, &pb.CommandPreparedStatementUpdate{PreparedStatementHandle: statement.Handle()})
	}
	if err := a.put(ctx, messages, &pb.CommandPreparedStatementQuery{PreparedStatementHandle: statement.Handle()}); err != nil {
		return err
	}
	info, err := statement.Execute(ctx)
	_, err = laketest.Lines(a.Fetch(ctx, info, err))
	return err
}

func (a arrowTarget) put(ctx context.Context, messages arrowMessages, command proto.Message) error {
	packed, err := anypb.New(command)
	require.NoError(a.t, err)
	messages[0].FlightDescriptor = &flight.FlightDescriptor{Type: flight.DescriptorCMD}
	messages[0].FlightDescriptor.Cmd, err = proto.Marshal(packed)
	require.NoError(a.t, err)
	stream, err := a.Client.Client.Client.DoPut(ctx)
	require.NoError(a.t, err)
	for _, message := range messages {
		_ = stream.Send(message) // Recv has the reason.
	}
	for err = stream.CloseSend(); err == nil; {
		_, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

var arrowRefusals = []codes.Code{codes.InvalidArgument, codes.Unimplemented, codes.ResourceExhausted}

func littleEndian[T int32 | int64](values ...T) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values) // Integers always encode.
	return data
}

func TestMalformedArrowIsRefusedAtEveryDoor(t *testing.T) {
	t.Parallel()
	target, samples := newArrowTarget(t), arrowSamples()
	i32, i64 := littleEndian[int32], littleEndian[int64]
	for _, c := range []struct {
		name, sample string
		// The last place in the upload that has from gets to.
		from, to []byte
	}{
		{"an offset past the end", "text", i32(0, 3, 3, 28), i32(0, 3, 3, 1<<20)},
		{"offsets that fall", "text", i32(0, 3, 3, 28), i32(0, 9, 3, 28)},
		{"a negative offset", "large text", i64(0, 3, 3, 28), i64(-8, 3, 3, 28)},
		{"invalid UTF-8", "text", []byte("abc"), []byte("a\xffc")},
		{"invalid UTF-8 in a view", "text view", []byte("inline"), []byte("in\xffine")},
		{"invalid UTF-8 in a dictionary", "dictionary", []byte("abc"), []byte("a\xffc")},
		{"a short buffer", "integer", i64(8, 24), i64(8, 16)},
		{"a buffer past the body", "integer", i64(8, 24), i64(8, 1<<40)},
		{"a wrong count of NULLs", "integer", i64(3, 1), i64(3, 2)},
		{"a huge length", "integer", i64(3, 1), i64(1<<60, 1)},
		{"an index past the dictionary", "dictionary", i32(0, 0, 1), i32(0, 0, 2)},
		{"a negative index", "dictionary", i32(0, 0, 1), i32(-1, 0, 1)},
		{"a view of no buffer", "text view", append([]byte("a te"), i32(0, 0)...), append([]byte("a te"), i32(5, 0)...)},
		{"a view past its buffer", "text view", append([]byte("a te"), i32(0, 0)...), append([]byte("a te"), i32(0, 1<<20)...)},
		{"billions of view buffers", "text view", append(i32(1), i64(1)...), append(i32(1), i64(1<<33)...)},
		{"run ends that fall", "runs", i32(5, 7), i32(8, 7)},
		{"runs that end early", "runs", i32(5, 7), i32(5, 6)},
		{"an unknown member of a union", "union", []byte{1, 0, 1}, []byte{1, 9, 1}},
		{"a list past its items", "list", i32(0, 2, 2, 5), i32(0, 2, 2, 500)},
		{"a list view past its items", "list view", i32(2, 0, 3), i32(2, 0, 300)},
		{"a short field of a struct", "struct", i64(3, 1, 3, 1), i64(3, 1, 1, 0)},
		{"too few items of a fixed list", "fixed list", i64(6, 2), i64(4, 2)},
		{"zstd that claims a terabyte", "zstd", i64(28), i64(1 << 40)},
		{"LZ4 that claims 8 GiB", "lz4", i64(28), i64(8 << 30)},
		{"LZ4 that claims too much", "lz4", i64(28), i64(64)},
	} {
		for _, door := range arrowDoors {
			messages := samples[c.sample].messages(t)
			require.True(t, messages.replaceLast(c.from, c.to), c.name)
			err := target.send(door, messages)
			if !assert.Contains(t, arrowRefusals, status.Code(err), "%s, as %s: %v", c.name, door, err) {
				target = newArrowTarget(t)
			}
			require.Equal(t, []string{"t|0"}, target.Rows("SELECT table_name, (SELECT count(*) FROM t) FROM information_schema.tables WHERE table_schema = 'main'"), c.name)
		}
	}
	swollen := samples["zstd"].messages(t)
	swollen.replaceLast(i64(28), i64(1<<30))
	require.ErrorContains(t, target.send("ingest", swollen), "limit of 1 GiB")
	for _, door := range arrowDoors {
		require.NoError(t, target.send(door, samples["zstd"].messages(t)), door)
	}
	for name, sample := range samples {
		require.NoError(t, target.send("input()", sample.messages(t)), name)
	}
}

func (m arrowMessages) replaceLast(from, to []byte) bool {
	for _, message := range slices.Backward(m) {
		for _, part := range [][]byte{message.DataBody, message.DataHeader} {
			if i := bytes.LastIndex(part, from); i >= 0 {
				copy(part[i:], to)
				return true
			}
		}
	}
	return false
}

// mutate changes a word or a byte, cuts a part short, or repeats or drops a message.
func (m arrowMessages) mutate(random *rand.Rand) (_ arrowMessages, what string) {
	i := random.IntN(len(m))
	part, name := &m[i].DataHeader, "header"
	if len(m[i].DataBody) >= 4 && random.IntN(2) == 0 {
		part, name = &m[i].DataBody, "body"
	}
	if len(*part) < 4 {
		return m, ""
	}
	at := random.IntN(len(*part) &^ 3)
	switch choice := random.IntN(20); {
	case choice == 0:
		return slices.Insert(m, i, proto.CloneOf(m[random.IntN(len(m))])), fmt.Sprintf("a further message at %d; ", i)
	case choice == 1 && len(m) > 1:
		return slices.Delete(m, i, i+1), fmt.Sprintf("no message %d; ", i)
	case choice == 2:
		*part = (*part)[:at]
		return m, fmt.Sprintf("%s %d cut to %d; ", name, i, at)
	case choice < 9:
		(*part)[at] = []byte{byte(random.IntN(28)), (*part)[at] ^ 1<<random.IntN(8)}[choice%2]
		return m, fmt.Sprintf("byte %d of %s %d is %d; ", at, name, i, (*part)[at])
	}
	old := int32(binary.LittleEndian.Uint32((*part)[at&^3:]))
	words := []int32{0, 1, -1, old + 1, old - 1, old + 4, old - 4, -old, 1 << 16, 1 << 30, math.MaxInt32, math.MinInt32}
	word := words[random.IntN(len(words))]
	copy((*part)[at&^3:], littleEndian(word))
	return m, fmt.Sprintf("the word at %d of %s %d is %d; ", at&^3, name, i, word)
}

// A mutation may leave an upload valid. What is then stored must be readable.
func TestMutatedArrowIsRefusedOrStoredReadably(t *testing.T) {
	t.Parallel()
	target, samples, random := newArrowTarget(t), arrowSamples(), rand.New(rand.NewPCG(*seed, 0))
	names, outcomes := slices.Sorted(maps.Keys(samples)), map[codes.Code]int{}
	for i := range sized(150, 5000) {
		if i%100 == 99 {
			require.NoError(t, target.Err("FROM t"))
			target.Rows("DROP TABLE t; DROP TABLE IF EXISTS ingested; CREATE TABLE t (c VARCHAR)")
		}
		name, door := names[random.IntN(len(names))], arrowDoors[random.IntN(len(arrowDoors))]
		messages, story := samples[name].messages(t), fmt.Sprintf("%s as %s: ", name, door)
		for range 1 + random.IntN(2) {
			var what string
			messages, what = messages.mutate(random)
			story += what
		}
		err := target.send(door, messages)
		outcomes[status.Code(err)]++
		if err != nil {
			assert.Contains(t, arrowRefusals, status.Code(err), "%s%v", story, err)
		} else if door == "ingest" {
			assert.NoError(t, target.Err("SELECT COLUMNS(*)::VARCHAR FROM ingested"), story)
		}
		if status.Code(err) == codes.Unavailable { // It has crashed, and there may be more to find.
			target = newArrowTarget(t)
		}
	}
	t.Log(outcomes)
}
