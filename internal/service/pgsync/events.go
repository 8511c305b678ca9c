package pgsync

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"io"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/jackc/pglogrepl"
)

// The operations of an event. An update that changes the key becomes two events: a deletion, then a move.
const (
	insertion = 'I'
	update    = 'U'
	deletion  = 'D'
	move      = 'M'
)

// events decodes change files into rows, a segment at a time. It does not use pglogrepl, which allocates for every
// value.
type events struct {
	*texts
	operations          *array.Uint8Builder
	sequences, instants *array.Int64Builder
	// files are the change files, and from reads them at the cursor.
	files []*io.SectionReader
	from  *bufio.Reader
	// start is the log position of the first transaction that is not yet applied.
	start pglogrepl.LSN
	// versions says that the target keeps the history of each row.
	versions bool

	message       []byte
	old, new, row [][]byte
	cursor
	segment
}

// cursor is a position in the change files. Going back to an earlier cursor gives the same events again.
type cursor struct {
	offset int64
	// rows, instant and widths are running totals, which go into the source's record.
	rows, instant int64
	widths        widths
	// applied is true within a transaction that the lake has already.
	applied bool
	keys    transactionKeys
}

// segment describes the events for one statement. It ends at a TRUNCATE, when it is full, or after the last change
// file.
type segment struct {
	count int64
	quota quota
	pace  pace
	// incomplete has the columns for which PostgreSQL left an unchanged value out of some event.
	incomplete          map[int]bool
	truncated, finished bool
}

func newEvents(s source, r *record, files []*io.SectionReader) *events {
	e := &events{files: files, from: bufio.NewReaderSize(nil, 256<<10), start: r.LSN, versions: s.SCD2, texts: newTexts(r.Columns,
		arrow.Field{Name: "operation", Type: arrow.PrimitiveTypes.Uint8},
		arrow.Field{Name: "sequence", Type: arrow.PrimitiveTypes.Int64}, arrow.Field{Name: "instant", Type: arrow.PrimitiveTypes.Int64})}
	n := len(r.Columns)
	e.operations, e.sequences, e.instants = e.Field(n).(*array.Uint8Builder), e.Field(n+1).(*array.Int64Builder), e.Field(n+2).(*array.Int64Builder)
	e.old, e.new, e.row = make([][]byte, n), make([][]byte, n), make([][]byte, n)
	e.cursor = cursor{rows: r.Rows, instant: r.Instant, widths: r.Widths, keys: transactionKeys{seed: maphash.MakeSeed()}}
	return e
}

// readSegment returns the events of the segment that starts at the cursor.
func (e *events) readSegment(q quota, p pace) (array.RecordReader, error) {
	var rest []io.Reader
	skip := e.offset
	for _, file := range e.files {
		if skip < file.Size() {
			rest = append(rest, io.NewSectionReader(file, skip, math.MaxInt64-skip))
		}
		skip = max(skip-file.Size(), 0)
	}
	e.from.Reset(io.MultiReader(rest...))
	e.segment = segment{quota: q, pace: p, incomplete: map[int]bool{}}
	e.keys.cut()
	return e.reader(e.next)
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
	e.offset += int64(len(e.message))
	return err
}

func (e *events) next() (bool, error) {
	if e.quota.full() || e.count >= int64(e.pace) {
		return false, nil
	}
	if err := e.readMessage(); errors.Is(err, io.EOF) {
		e.finished = true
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
		if e.applied = begin.FinalLSN < e.start; !e.applied {
			e.instant = max(e.instant+1, begin.CommitTime.UnixMicro())
			e.keys.clear()
		}
		return true, err
	case e.applied:
		return true, nil
	case kind == pglogrepl.MessageTypeTruncate:
		e.truncated = true
		return false, nil
	}
	e.rows++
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
	readTuple(tuples[1:], e.new)
	if kind == pglogrepl.MessageTypeInsert {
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
	if e.versions && e.keys.repeats(e.columns, values) {
		e.instant++
	}
	e.count++
	size, whole := 0, true
	e.operations.Append(operation)
	e.sequences.Append(e.count)
	e.instants.Append(e.instant)
	for i, value := range values {
		key := e.columns[i].Key
		switch {
		case key && (value == nil || string(value) == unchanged):
			return stopf("a change did not carry the key %s; the table's replica identity must be its primary key", e.columns[i].Name)
		case operation == deletion && !key:
			value = nil
		case string(value) == unchanged:
			e.incomplete[i], whole = true, false
		}
		e.row[i] = value
		size += len(value)
	}
	switch {
	case !whole:
		e.quota.charge(size + e.widths.Large.mean())
	case operation == deletion:
		e.quota.charge(e.widths.All.mean())
	case operation == update:
		e.quota.charge(max(size, e.widths.All.mean()))
		e.widths.add(size)
	default:
		e.quota.charge(size)
		e.widths.add(size)
	}
	return e.addRow(e.row)
}

var unchangedValue = []byte(unchanged)

// readTuple returns what follows the tuple. Columns that were added after it are NULL.
func readTuple(data []byte, into [][]byte) []byte {
	clear(into)
	count, data := int(binary.BigEndian.Uint16(data)), data[2:]
	for i := range count {
		kind := data[0]
		data = data[1:]
		switch kind {
		case pglogrepl.TupleDataTypeToast:
			into[i] = unchangedValue
		case pglogrepl.TupleDataTypeText:
			end := 4 + binary.BigEndian.Uint32(data)
			into[i], data = data[4:end], data[end:]
		}
	}
	return data
}
