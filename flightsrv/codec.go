package flightsrv

import (
	"bytes"
	"encoding/binary"
	"io"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// The numbers of FlightData's fields.
const (
	dataHeaderField = 2
	dataBodyField   = 1000
)

// codec is gRPC's own, but copies the body of an Arrow batch once where that would twice.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(protocodec.Name)} }

// Marshal takes an ipc.Payload for a FlightData.
func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	payload, ok := message.(ipc.Payload)
	if !ok {
		return c.CodecV2.Marshal(message)
	}
	var size byteCount
	if err := payload.SerializeBody(&size); err != nil {
		return nil, err
	}
	header := payload.Meta()
	defer header.Release()
	start := protowire.AppendBytes(protowire.AppendTag(nil, dataHeaderField, protowire.BytesType), header.Bytes())
	if size == 0 {
		return mem.BufferSlice{mem.SliceBuffer(start)}, nil
	}
	start = protowire.AppendVarint(protowire.AppendTag(start, dataBodyField, protowire.BytesType), uint64(size))
	body := bodies.Get(int(size))
	err := payload.SerializeBody(bytes.NewBuffer((*body)[:0]))
	return mem.BufferSlice{mem.SliceBuffer(start), mem.NewBuffer(body, &bodies)}, err
}

type byteCount int

func (n *byteCount) Write(data []byte) (int, error) {
	*n += byteCount(len(data))
	return len(data), nil
}

// bodyPool does not clear its buffers as gRPC's does, since each is overwritten whole.
type bodyPool struct{ free sync.Pool }

var bodies bodyPool

func (p *bodyPool) Get(length int) *[]byte {
	if buffer, _ := p.free.Get().(*[]byte); buffer != nil && cap(*buffer) >= length {
		*buffer = (*buffer)[:length]
		return buffer
	}
	return new(make([]byte, length, length+length/8))
}

func (p *bodyPool) Put(buffer *[]byte) { p.free.Put(buffer) }

func (c codec) Unmarshal(data mem.BufferSlice, into any) error {
	if message, ok := into.(*flight.FlightData); ok {
		if others, body, ok := cutBody(data); ok {
			err := proto.Unmarshal(others, message)
			message.DataBody = body
			return err
		}
	}
	return c.CodecV2.Unmarshal(data, into)
}

// cutBody splits a FlightData whose last field is its body, as every client sends it.
func cutBody(data mem.BufferSlice) (others, body []byte, ok bool) {
	reader := data.Reader()
	defer reader.Close()
	for {
		tag, tagErr := binary.ReadUvarint(reader)
		length, err := binary.ReadUvarint(reader)
		field, kind := protowire.DecodeTag(tag)
		if tagErr != nil || err != nil || kind != protowire.BytesType || length > uint64(reader.Remaining()) {
			return nil, nil, false
		}
		if field == dataBodyField {
			parts, err := reader.Peek(int(length), nil)
			return others, bytes.Join(parts, nil), err == nil && int(length) == reader.Remaining()
		}
		others = append(protowire.AppendVarint(protowire.AppendVarint(others, tag), length), make([]byte, length)...)
		if _, err := io.ReadFull(reader, others[len(others)-int(length):]); err != nil {
			return nil, nil, false
		}
	}
}
