package flightsrv

import (
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

func FuzzCodecAgreesWithProtobuf(f *testing.F) {
	whole, err := proto.Marshal(&flight.FlightData{
		FlightDescriptor: &flight.FlightDescriptor{Cmd: []byte("command")}, DataHeader: []byte("header"), AppMetadata: []byte("app"), DataBody: []byte("body"),
	})
	require.NoError(f, err)
	for end := range len(whole) + 1 {
		f.Add(whole[:end], uint8(end%5))
		f.Add(append(slices.Clone(whole), whole[:end]...), uint8(200))
	}
	f.Fuzz(func(t *testing.T, data []byte, frameBytes uint8) {
		var frames mem.BufferSlice
		for frame := range slices.Chunk(data, 1+int(frameBytes)) {
			frames = append(frames, mem.SliceBuffer(frame))
		}
		var want, got flight.FlightData
		wantErr, err := proto.Unmarshal(data, &want), newCodec().Unmarshal(frames, &got)
		require.Equal(t, wantErr == nil, err == nil)
		want.ProtoReflect().SetUnknown(nil)
		if err == nil {
			got.ProtoReflect().SetUnknown(nil)
			require.True(t, proto.Equal(&want, &got))
		}
	})
}
