package pgsync

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/jackc/pglogrepl"
)

// The operations of an event. An update of the key is a deletion, and at once a move.
const (
	insertion = 'I'
	update    = 'U'
	deletion  = 'D'
	move      = 'M'
)

// events decodes parcels into rows, up to each TRUNCATE. pglogrepl would allocate for every value.
type events struct {
	*texts
	operations          *array.Uint8Builder
	sequences, instants *array.Int64Builder
	from                *bufio.Reader
	record              *record

	message  []byte
	old, new [][]byte
	// applied is true within a transaction that the lake has already.
	applied bool
	segment
}

// segment describes the events since the last TRUNCATE.
type segment struct {
	count int64
	// incomplete has the columns in which some event has a value that is unchanged.
	incomplete map[int]bool
	truncated  bool
}

func newEvents(r *record, from io.Reader) *events {
	e := &events{record: r, from: bufio.NewReaderSize(from, 256<<10), texts: newTexts(r.Columns,
		arrow.Field{Name: "operation", Type: arrow.PrimitiveTypes.Uint8},
		arrow.Field{Name: "sequence", Type: arrow.PrimitiveTypes.Int64}, arrow.Field{Name: "instant", Type: arrow.PrimitiveTypes.Int64})}
	n := len(r.Columns)
	e.operations, e.sequences, e.instants = e.Field(n).(*array.Uint8Builder), e.Field(n+1).(*array.Int64Builder), e.Field(n+2).(*array.Int64Builder)
	e.old, e.new = make([][]byte, n), make([][]byte, n)
	return e
}

func (e *events) readMessage() error {
	head, err := e.from.Peek(4)
	if len(head) > 0 && err != nil {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	length := int(binary.LittleEndian.Uint32(head))
	e.message = slices.Grow(e.message[:0], 4+length)[:4+length]
	_, err = io.ReadFull(e.from, e.message)
	return err
}

func (e *events) next() (bool, error) {
	if err := e.readMessage(); errors.Is(err, io.EOF) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	kind, body := pglogrepl.MessageType(e.message[4]), e.message[5:]
	switch {
	case kind == pglogrepl.MessageTypeBegin:
		var begin pglogrepl.BeginMessage
		err := begin.Decode(body)
		// Commit times need not rise with the log, but a key's versions must.
		if e.applied = begin.FinalLSN < e.record.LSN; !e.applied {
			e.record.Instant = max(e.record.Instant+1, begin.CommitTime.UnixMicro())
		}
		return true, err
	case e.applied:
		return true, nil
	case kind == pglogrepl.MessageTypeTruncate:
		e.truncated = true
		return false, nil
	}
	e.record.Rows++
	return true, e.change(kind, body[4:])
}

func (e *events) change(kind pglogrepl.MessageType, tuples []byte) error {
	hasOld := tuples[0] != 'N'
	if hasOld {
		tuples = readTuple(tuples[1:], e.old)
	}
	if kind == pglogrepl.MessageTypeDelete {
		return e.emit(deletion, e.old)
	}
	if readTuple(tuples[1:], e.new); kind == pglogrepl.MessageTypeInsert {
		return e.emit(insertion, e.new)
	}
	moved := false
	for i := 0; hasOld && i < len(e.new); i++ {
		if string(e.new[i]) == unchanged && e.old[i] != nil { // The old row has the key, or with REPLICA IDENTITY FULL everything.
			e.new[i] = e.old[i]
		}
		moved = moved || e.columns[i].Key && !bytes.Equal(e.old[i], e.new[i])
	}
	if moved {
		return errors.Join(e.emit(deletion, e.old), e.emit(move, e.new))
	}
	return e.emit(update, e.new)
}

func (e *events) emit(operation byte, values [][]byte) error {
	e.count++
	e.operations.Append(operation)
	e.sequences.Append(e.count)
	e.instants.Append(e.record.Instant)
	for i, value := range values {
		key := e.columns[i].Key
		switch {
		case key && (value == nil || string(value) == unchanged):
			return stopf("a change did not carry the key %s; the table's replica identity must be its primary key", e.columns[i].Name)
		case operation == deletion && !key:
			value = nil
		case string(value) == unchanged:
			e.incomplete[i] = true
		}
		if err := e.add(i, value); err != nil {
			return err
		}
	}
	return nil
}

var unchangedValue = []byte(unchanged)

// readTuple returns what follows the tuple. Columns that were added after it are NULL.
func readTuple(data []byte, into [][]byte) []byte {
	clear(into)
	count, data := int(binary.BigEndian.Uint16(data)), data[2:]
	for i := range count {
		kind := data[0]
		switch data = data[1:]; kind {
		case pglogrepl.TupleDataTypeToast:
			into[i] = unchangedValue
		case pglogrepl.TupleDataTypeText:
			end := 4 + binary.BigEndian.Uint32(data)
			into[i], data = data[4:end], data[end:]
		}
	}
	return data
}
