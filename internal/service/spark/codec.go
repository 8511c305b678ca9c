package spark

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/flightlake/flightlake/internal/exec/query"
)

// The numbers of ExecutePlanResponse's field arrow_batch, and of its field data.
const (
	arrowBatchField = 2
	dataField       = 2
)

// batches stands for an ExecutePlanResponse. Most that are not the result's have no rows.
type batches struct{ rows array.RecordReader }

// codec is gRPC's own, but reads rows straight from the network's buffers, which spares two copies of them.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(protocodec.Name)} }

func (c codec) Unmarshal(data mem.BufferSlice, into any) error {
	response, ok := into.(*batches)
	if !ok {
		return c.CodecV2.Unmarshal(data, into)
	}
	reader := data.Reader()
	defer reader.Close()
	length, err := seek(reader, reader.Remaining(), arrowBatchField)
	if err == nil {
		length, err = seek(reader, length, dataField)
	}
	if err == nil && length > 0 {
		response.rows, err = query.Buffered(ipc.NewReader(io.LimitReader(reader, int64(length))))
	}
	return err
}

// seek moves to the content of a field of the message in the next bytes, and returns its length, or 0 if there is none.
func seek(reader *mem.Reader, messageLength int, wanted protowire.Number) (int, error) {
	for end := reader.Remaining() - messageLength; reader.Remaining() > end; {
		tag, err := binary.ReadUvarint(reader)
		field, kind := protowire.DecodeTag(tag)
		length, lengthErr := map[protowire.Type]uint64{protowire.Fixed32Type: 4, protowire.Fixed64Type: 8}[kind], error(nil)
		switch kind {
		case protowire.VarintType:
			_, lengthErr = binary.ReadUvarint(reader)
		case protowire.BytesType:
			length, lengthErr = binary.ReadUvarint(reader)
		}
		if err = cmp.Or(err, lengthErr); err != nil {
			return 0, err
		} else if length > uint64(reader.Remaining()) {
			return 0, fmt.Errorf("field %d is longer than its message", field)
		} else if field == wanted {
			return int(length), nil
		}
		if _, err := reader.Discard(int(length)); err != nil {
			return 0, err
		}
	}
	return 0, nil
}
