package flightsrv

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/flightlake/flightlake/internal/base/fault"
)

const (
	maxUnpackedBytes = 4 * maxMessageBytes
	maxTypeDepth     = 64 // arrow-go reads no deeper batch.
	// maxUnbackedValues bounds a column that takes no room, as one of NULLs or of long runs.
	maxUnbackedValues = 1 << 28
)

// The places of fields in the tables of Arrow's Message.fbs and Schema.fbs, and two of its types.
const (
	messageKind, messageHeader, messageMetadata                                 = 1, 2, 4
	schemaFields, schemaMetadata                                                = 1, 2
	fieldName, fieldKind, fieldType, fieldChildren, fieldMetadata               = 0, 2, 3, 5, 6
	batchNodes, batchBuffers, batchCompression, batchViewCounts, dictionaryData = 1, 2, 3, 4, 1
	pairKey, pairValue, timestampZone, unionIDs                                 = 0, 1, 1, 1

	timestampKind, unionKind = 10, 14
)

var errBadHeader = fault.Invalid.Errorf("the header of an Arrow message is damaged")

// refusePanic is deferred where a header is read, since an offset that leads out of it panics.
func refusePanic(err *error) {
	if recover() != nil {
		*err = errBadHeader
	}
}

// checkSizes refuses a message that claims more than it holds. arrow-go allocates and recurses on
// a header's word, and Go cannot recover from running out of memory or stack.
func checkSizes(message *flight.FlightData) (err error) {
	if len(message.GetDataHeader()) == 0 {
		return nil
	}
	defer refusePanic(&err)
	h := &header{room: 2 * len(message.DataHeader)}
	root := flatbuffers.Table{Bytes: message.DataHeader, Pos: flatbuffers.GetUOffsetT(message.DataHeader)}
	h.metadata(root, messageMetadata)
	content := child(root, messageHeader)
	switch ipc.MessageType(root.GetByteSlot(slot(messageKind), 0)) {
	case ipc.MessageSchema:
		h.metadata(content, schemaMetadata)
		h.fields(content, schemaFields, 0)
	case ipc.MessageDictionaryBatch:
		h.batch(child(content, dictionaryData), message.DataBody)
	case ipc.MessageRecordBatch:
		h.batch(content, message.DataBody)
	}
	return h.err
}

// header walks the flatbuffer of a message.
type header struct {
	// room shrinks with all that is visited, which ends a walk of tables that share or contain each other.
	room int
	err  error
}

func slot(field int) flatbuffers.VOffsetT { return flatbuffers.VOffsetT(4 + 2*field) }

// child returns a table within another. Reading one that is absent panics.
func child(t flatbuffers.Table, field int) flatbuffers.Table {
	offset := flatbuffers.UOffsetT(t.Offset(slot(field)))
	if offset == 0 {
		return flatbuffers.Table{}
	}
	return flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(t.Pos + offset)}
}

// vector returns the start and the length of a vector, whose items take at least size bytes.
func (h *header) vector(t flatbuffers.Table, field, size int) (start flatbuffers.UOffsetT, count int) {
	offset := flatbuffers.UOffsetT(t.Offset(slot(field)))
	if offset == 0 || h.err != nil {
		return 0, 0
	}
	if h.room -= size * t.VectorLen(offset); h.room < 0 {
		h.err = errBadHeader
		return 0, 0
	}
	return t.Vector(offset), t.VectorLen(offset)
}

func (h *header) tables(t flatbuffers.Table, field int, visit func(flatbuffers.Table)) {
	const leastTableBytes = 16
	start, count := h.vector(t, field, leastTableBytes)
	for i := 0; i < count && h.err == nil; i++ {
		visit(flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(start + flatbuffers.UOffsetT(4*i))})
	}
}

// numbers returns a vector whose items are width 64-bit integers each.
func (h *header) numbers(t flatbuffers.Table, field, width int) []uint64 {
	start, count := h.vector(t, field, 8*width)
	values := make([]uint64, count*width)
	for i := range values {
		values[i] = t.GetUint64(start + flatbuffers.UOffsetT(8*i))
	}
	return values
}

func (h *header) metadata(t flatbuffers.Table, field int) {
	h.tables(t, field, func(pair flatbuffers.Table) {
		h.vector(pair, pairKey, 1)
		h.vector(pair, pairValue, 1)
	})
}

func (h *header) fields(parent flatbuffers.Table, list, depth int) {
	h.tables(parent, list, func(field flatbuffers.Table) {
		if depth > maxTypeDepth {
			h.err = fault.Exhausted.Errorf("an Arrow type nests deeper than the limit of %d", maxTypeDepth)
		}
		h.vector(field, fieldName, 1)
		h.metadata(field, fieldMetadata)
		switch field.GetByteSlot(slot(fieldKind), 0) {
		case timestampKind:
			h.vector(child(field, fieldType), timestampZone, 1)
		case unionKind:
			h.vector(child(field, fieldType), unionIDs, 4)
		}
		h.fields(field, fieldChildren, depth+1)
	})
}

func (h *header) batch(batch flatbuffers.Table, body []byte) {
	buffers, compressed := h.numbers(batch, batchBuffers, 2), batch.Offset(slot(batchCompression)) != 0
	var unpacked uint64
	for i := 0; i < len(buffers); i += 2 {
		offset, size := buffers[i], buffers[i+1]
		if size > 0 && (offset > uint64(len(body)) || size > uint64(len(body))-offset) {
			h.err = fault.Invalid.Errorf("a buffer of an Arrow batch lies outside its %d bytes", len(body))
			return
		}
		if compressed && size > 0 {
			if claimed := binary.LittleEndian.Uint64(body[offset : offset+size]); int64(claimed) != -1 { // Else it is stored as it is.
				size = claimed
			}
		}
		if unpacked += min(size, maxUnpackedBytes+1); unpacked > maxUnpackedBytes {
			h.err = fault.Exhausted.Errorf("an Arrow batch unpacks to more than the limit of 1 GiB; send smaller batches")
			return
		}
	}
	for _, count := range h.numbers(batch, batchViewCounts, 1) {
		if count > uint64(len(buffers)) {
			h.err = errBadHeader
		}
	}
	for i, length := range h.numbers(batch, batchNodes, 2) {
		if i%2 == 0 && length > max(maxUnbackedValues, 8*unpacked) {
			h.err = fault.Invalid.Errorf("a column of an Arrow batch of %d bytes claims %d values", unpacked, int64(length))
		}
	}
}
