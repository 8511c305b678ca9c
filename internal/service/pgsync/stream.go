package pgsync

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// stream reads a slot, and sorts its changes into feeds.
type stream struct {
	// feeds are by the table's oid. A new map applies from the next transaction on.
	feeds atomic.Pointer[map[uint32]*feed]
	// received says that each transaction which commits before it is in the feeds, or has been.
	received atomic.Uint64
	// asked is signalled when PostgreSQL requests a status reply.
	asked signal

	charset   *charset
	relations map[uint32]*pglogrepl.RelationMessage
	// described is the relation that was last sent, or 0 after a change. Ahead of its first change in a partition, and of
	// the first after any alteration, PostgreSQL sends the published table and then the partition.
	described uint32
	underway  transaction
}

type transaction struct {
	pglogrepl.BeginMessage
	// message is empty between transactions.
	message []byte
	feeds   map[uint32]*feed
	touched map[*feed]bool
}

func (s *stream) position() pglogrepl.LSN { return pglogrepl.LSN(s.received.Load()) }

func (s *stream) advance(to pglogrepl.LSN) { s.received.Store(uint64(max(to, s.position()))) }

// batchingReader pauses after a short read, so that more data can gather. PostgreSQL sends each change separately, and waking
// for each one costs more than handling it.
type batchingReader struct {
	io.Reader
	starved bool
}

func (p *batchingReader) Read(into []byte) (int, error) {
	if p.starved {
		time.Sleep(time.Millisecond)
	}
	n, err := p.Reader.Read(into)
	p.starved = n < min(len(into), 8<<10)
	return n, err
}

func bulkFrontend(r io.Reader, w io.Writer) *pgproto3.Frontend {
	return pgproto3.NewFrontend(bufio.NewReaderSize(&batchingReader{Reader: r}, 256<<10), w)
}

// nextData returns the next message of a COPY, which lasts until the next call. After the last it returns io.EOF.
func nextData(from *pgproto3.Frontend) ([]byte, error) {
	for {
		message, err := from.Receive()
		if err != nil {
			return nil, fmt.Errorf("the connection to PostgreSQL broke: %s", err.Error())
		}
		switch message := message.(type) {
		case *pgproto3.CopyData:
			return message.Data, nil
		case *pgproto3.ErrorResponse:
			return nil, pgconn.ErrorResponseToPgError(message)
		case *pgproto3.CommandComplete:
			return nil, io.EOF
		}
	}
}

// read routes the slot's messages to the feeds. It returns only with an error.
func (s *stream) read(ctx context.Context, from *pgproto3.Frontend) error {
	s.relations, s.underway.touched = map[uint32]*pglogrepl.RelationMessage{}, map[*feed]bool{}
	defer func() {
		for f := range s.underway.touched {
			f.abandon()
		}
	}()
	for {
		data, err := nextData(from)
		switch {
		case errors.Is(err, io.EOF):
			return errors.New("PostgreSQL is shutting down")
		case err != nil:
		case data[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
			err = s.keepalive(data[1:])
		case data[0] == pglogrepl.XLogDataByteID:
			var log pglogrepl.XLogData
			if log, err = pglogrepl.ParseXLogData(data[1:]); err == nil {
				err = s.take(ctx, log.WALData)
			}
		}
		if err != nil {
			return err
		}
	}
}

// keepalive handles a keepalive message, which advances the position past the log of other tables and databases.
func (s *stream) keepalive(data []byte) error {
	message, err := pglogrepl.ParsePrimaryKeepaliveMessage(data)
	if err == nil && len(s.underway.message) == 0 {
		s.advance(message.ServerWALEnd)
		for _, f := range *s.feeds.Load() {
			f.markQuiet()
		}
	}
	if message.ReplyRequested {
		s.asked.raise()
	}
	return err
}

func (s *stream) take(ctx context.Context, message []byte) (err error) {
	t := &s.underway
	switch pglogrepl.MessageType(message[0]) {
	case pglogrepl.MessageTypeBegin:
		t.message, t.feeds = append(t.message[:0], message...), *s.feeds.Load()
		return t.Decode(message[1:])
	case pglogrepl.MessageTypeInsert, pglogrepl.MessageTypeUpdate, pglogrepl.MessageTypeDelete:
		return s.route(binary.BigEndian.Uint32(message[1:]), message)
	case pglogrepl.MessageTypeRelation:
		return s.takeRelation(message)
	case pglogrepl.MessageTypeTruncate:
		var truncate pglogrepl.TruncateMessage
		s.described = 0
		err = truncate.Decode(message[1:])
		for _, oid := range truncate.RelationIDs {
			err = errors.Join(err, s.route(oid, message[:1]))
		}
	case pglogrepl.MessageTypeCommit:
		var commit pglogrepl.CommitMessage
		if err = commit.Decode(message[1:]); err == nil {
			err = s.commit(ctx, commit.TransactionEndLSN)
		}
	}
	return err
}

func (s *stream) takeRelation(message []byte) error {
	relation := &pglogrepl.RelationMessage{}
	if err := relation.Decode(slices.Clone(message[1:])); err != nil {
		return err
	}
	for _, c := range relation.Columns {
		// A name that is no text matches no column of its source, which then stops.
		if name, err := s.charset.decode([]byte(c.Name)); err == nil {
			c.Name = string(name)
		} else if !errors.Is(err, errBadText) {
			return err
		}
	}
	s.relations[relation.RelationID] = relation
	s.described = relation.RelationID
	return nil
}

func (s *stream) route(oid uint32, message []byte) error {
	t, described := &s.underway, s.described
	s.described = 0
	f := t.feeds[oid]
	if f == nil {
		return nil
	}
	if !t.touched[f] {
		if taken, err := f.begin(t, s.position()); !taken {
			return err
		}
		t.touched[f] = true
	}
	if described != 0 && described != oid {
		f.open.partitions = append(f.open.partitions, partitionChange{described, t.Xid, t.FinalLSN})
	}
	f.add(t, s.relations[oid], message)
	return nil
}

func (s *stream) commit(ctx context.Context, end pglogrepl.LSN) (err error) {
	var fuller []*feed
	for f := range s.underway.touched {
		sealed, failure := f.commit(end)
		err = errors.Join(err, failure)
		if sealed {
			fuller = append(fuller, f)
		}
	}
	clear(s.underway.touched)
	s.underway.message = s.underway.message[:0]
	s.advance(end)
	for _, f := range fuller {
		for err == nil && f.backlogged() {
			select {
			case <-f.room:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
	return err
}

// safe returns the position before which the lake has every change.
func (s *stream) safe() pglogrepl.LSN {
	safe := s.position() // Read before the feeds, which learn of a transaction before the position passes it.
	for _, f := range *s.feeds.Load() {
		if from := f.waiting().from; from != 0 {
			safe = min(safe, from)
		}
	}
	return safe
}

// statusMessage encodes a standby status update. If flushed is zero it confirms nothing, where pglogrepl would confirm
// the received position.
func statusMessage(received, flushed pglogrepl.LSN) ([]byte, error) {
	const epoch = 946_684_800_000_000 // PostgreSQL counts microseconds from the year 2000.
	data := []byte{pglogrepl.StandbyStatusUpdateByteID}
	for _, field := range []uint64{uint64(received), uint64(flushed), uint64(flushed), uint64(time.Now().UnixMicro() - epoch)} {
		data = binary.BigEndian.AppendUint64(data, field)
	}
	return (&pgproto3.CopyData{Data: append(data, 0)}).Encode(nil)
}
