package flightsrv_test

import (
	"context"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"

	"github.com/flightlake/flightlake/internal/laketest"
)

const (
	create     = flightsql.TableDefinitionOptionsTableNotExistOptionCreate
	notCreate  = flightsql.TableDefinitionOptionsTableNotExistOptionFail
	appendRows = flightsql.TableDefinitionOptionsTableExistsOptionAppend
	replace    = flightsql.TableDefinitionOptionsTableExistsOptionReplace
	refuse     = flightsql.TableDefinitionOptionsTableExistsOptionFail
)

func into(missing flightsql.TableDefinitionOptionsTableNotExistOption, exists flightsql.TableDefinitionOptionsTableExistsOption) *flightsql.ExecuteIngestOpts {
	return &flightsql.ExecuteIngestOpts{Table: "t", TableDefinitionOptions: &flightsql.TableDefinitionOptions{IfNotExist: missing, IfExists: exists}}
}

func TestIngestModes(t *testing.T) {
	_, c := connect(t)
	for _, step := range []struct {
		options *flightsql.ExecuteIngestOpts
		code    codes.Code
		rows    string
	}{
		{into(notCreate, appendRows), codes.NotFound, ""},
		{into(notCreate, replace), codes.NotFound, ""},
		{into(notCreate, refuse), codes.InvalidArgument, ""},
		{into(create, refuse), codes.OK, "2"},
		{into(create, refuse), codes.AlreadyExists, "2"},
		{into(notCreate, appendRows), codes.OK, "4"},
		{into(create, appendRows), codes.OK, "6"},
		{into(create, replace), codes.OK, "2"},
		{into(notCreate, replace), codes.OK, "2"},
	} {
		_, err := c.ExecuteIngest(t.Context(), laketest.Stream(t, idAndValue, `[{"id": 1}]`, `[]`, `[{"id": 2}]`), step.options)
		require.Equal(t, step.code, status.Code(err), err)
		if step.rows != "" {
			require.Equal(t, []string{step.rows}, c.Rows("SELECT count(*) FROM t"))
		}
	}
	_, err := c.ExecuteIngest(t.Context(), laketest.Stream(t, laketest.Schema("other", arrow.FixedWidthTypes.Date32)), into(create, replace))
	require.NoError(t, err)
	require.Equal(t, []string{"0"}, c.Rows("SELECT count(other) FROM t"))
}

func TestIngestAsAMerge(t *testing.T) {
	_, c := connect(t)
	options := into(create, appendRows)
	options.Options = map[string]string{"apply": "changes", "as": "scd1", "keys": "id"}
	for _, rows := range []string{`[{"id": 1, "v": "a"}, {"id": 2, "v": "b"}]`, `[{"id": 1, "v": "a"}, {"id": 2, "v": "x"}, {"id": 3}]`} {
		count, err := c.ExecuteIngest(t.Context(), laketest.Stream(t, idAndValue, rows), options)
		require.NoError(t, err)
		require.EqualValues(t, 2, count)
		delete(options.Options, "keys") // The table remembers them.
	}
	require.Equal(t, []string{"1|a", "2|x", "3|NULL"}, c.Rows("FROM t ORDER BY id"))
	for complaint, bad := range map[string]map[string]string{"did you mean keys": {"apply": "changes", "kyes": "id"}, "set apply": {"keys": "id"}} {
		options.Options = bad
		_, err := c.ExecuteIngest(t.Context(), laketest.Stream(t, idAndValue, `[{"id": 9}]`), options)
		require.ErrorContains(t, err, complaint)
	}
}

func TestABrokenUploadCommitsNothingAndLeavesNoFiles(t *testing.T) {
	server, c := connect(t)
	command, err := anypb.New((*pb.CommandStatementIngest)(into(create, appendRows)))
	require.NoError(t, err)
	encoded, err := proto.Marshal(command)
	require.NoError(t, err)
	schema, builder := laketest.Schema("id", arrow.PrimitiveTypes.Int64), array.NewInt64Builder(memory.DefaultAllocator)
	builder.AppendValues(make([]int64, 100_000), nil)
	batch := array.NewRecordBatch(schema, []arrow.Array{builder.NewArray()}, 100_000)
	files := func() int { return len(laketest.Files(t, server.Engine.Warehouse(), "")) }

	for _, garble := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		stream, err := c.Client.Client.DoPut(ctx)
		require.NoError(t, err)
		writer := flight.NewRecordWriter(stream, ipc.WithSchema(schema))
		writer.SetFlightDescriptor(&flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: encoded})
		for files() == 0 {
			require.NoError(t, writer.Write(batch))
		}
		if garble {
			require.NoError(t, stream.Send(&flight.FlightData{DataHeader: []byte("not a flatbuffer")}))
			for err == nil {
				_, err = stream.Recv()
			}
			require.ErrorContains(t, err, "the upload broke off")
		}
		cancel()
		eventually(t, func() bool { return files() == 0 })
		require.Empty(t, c.Rows("SHOW TABLES"))
	}
}

func TestDoPutWithoutACommand(t *testing.T) {
	_, c := connect(t)
	for _, first := range []*flight.FlightData{{}, {FlightDescriptor: &flight.FlightDescriptor{Type: flight.DescriptorPATH, Path: []string{"t"}}}} {
		stream, err := c.Client.Client.DoPut(t.Context())
		require.NoError(t, err)
		require.NoError(t, stream.Send(first))
		_, err = stream.Recv()
		require.ErrorContains(t, err, "needs a Flight SQL command")
	}
}
