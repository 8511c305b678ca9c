package pgsync

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// crampedTx runs out of memory in a statement of more rows than its room.
type crampedTx struct {
	Tx
	room              int
	received, applied []string
}

func (tx *crampedTx) Receive(rows array.RecordReader, _ bool) error {
	tx.received = nil
	for rows.Next() {
		ids := rows.RecordBatch().Column(0)
		for i := range ids.Len() {
			tx.received = append(tx.received, strings.Clone(ids.ValueStr(i)))
		}
	}
	return rows.Err()
}

func (tx *crampedTx) Exec(string) error {
	if len(tx.received) > tx.room {
		return fault.Exhausted.Errorf("out of memory")
	}
	tx.applied = append(tx.applied, tx.received...)
	return nil
}

// insertions returns a change file's file with one transaction.
func insertions(ids []string) *io.SectionReader {
	var file []byte
	add := func(message []byte) {
		file = append(binary.LittleEndian.AppendUint32(file, uint32(len(message))), message...)
	}
	add(append([]byte("B"), make([]byte, 20)...))
	for _, id := range ids {
		head := []byte("I\x00\x00\x00\x01N\x00\x01t") // Table 1 gets a new row of one text.
		add(append(binary.BigEndian.AppendUint32(head, uint32(len(id))), id...))
	}
	return io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file)))
}

func TestASegmentThatRunsOutOfMemoryIsCutSmaller(t *testing.T) {
	var ids []string
	for i := range 500 {
		ids = append(ids, fmt.Sprint(i))
	}
	r := &record{Columns: []column{{Name: "id", Type: text, Key: true}}}
	read := func() *events {
		return newEvents(orders, r, []*io.SectionReader{insertions(ids[:200]), insertions(ids[200:])})
	}
	for _, room := range []int{1, 7, 499, 500} {
		tx, e := &crampedTx{room: room}, read()
		require.NoError(t, orders.applyEvents(tx, e, newQuota(0)))
		require.Equal(t, ids, tx.applied)
		require.EqualValues(t, len(ids), e.rows)
	}
	require.ErrorIs(t, orders.applyEvents(&crampedTx{}, read(), newQuota(0)), fault.Exhausted)
}
