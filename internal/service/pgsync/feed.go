package pgsync

import (
	"bufio"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
)

const (
	// fullBytes of changes are applied without waiting for the interval.
	fullBytes = 64 << 20
	// backlogBytes in a healthy source's feed make the stream wait, and so leave the rest in PostgreSQL's log.
	backlogBytes = 4 * fullBytes
)

// parcel is a file of pgoutput's messages, each after its length. Once sealed it has whole transactions.
type parcel struct {
	file *os.File
	out  *bufio.Writer
	// shapes have the table's columns as the changes had them, each with the last commit that had those.
	shapes []shape
	// partitions are those that the stream has named. It names each before its first change, and again now and then.
	partitions []partitionChange
	extent
}

// partitionChange is a transaction that changed rows of a partition.
type partitionChange struct {
	oid, xid uint32
	commit   pglogrepl.LSN
}

type shape struct {
	*pglogrepl.RelationMessage
	commit pglogrepl.LSN
}

// extent describes changes that wait.
type extent struct {
	// from is how far the stream had come before the first, and to is the end of the last one's transaction.
	from, to       pglogrepl.LSN
	changes, bytes int64
	// committed is when the first was, and arrived when it came.
	committed, arrived time.Time
}

func (p *parcel) write(message []byte) {
	// An error stays, and shows when the parcel is sealed.
	_, _ = p.out.Write(binary.LittleEndian.AppendUint32(p.out.AvailableBuffer(), uint32(len(message))))
	_, _ = p.out.Write(message)
}

func (p *parcel) discard() {
	_ = errors.Join(p.file.Close(), os.Remove(p.file.Name())) // What stays goes with the scratch directory.
}

// feed has a source's changes between the stream and the lake.
type feed struct {
	dir string
	// wake tells the follower that there is something new, and room the stream that there is less.
	wake, room signal

	mu     sync.Mutex
	sealed []*parcel
	// open is the stream's alone while writing is true.
	open    *parcel
	writing bool
	// wanted has the stream seal the parcel after its transaction, and quiet says that it has nothing more for now.
	wanted, quiet bool
	// flowing is false while the follower copies or fails, when the stream must not wait for it.
	flowing, closed bool
	err             error

	// These count the transaction that is being written.
	changes, bytes int64
}

func newFeed(dir string) *feed { return &feed{dir: dir, wake: make(signal, 1), room: make(signal, 1)} }

// begin starts a transaction, and reports whether the feed still takes any.
func (f *feed) begin(t *transaction, received pglogrepl.LSN) (bool, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed || f.err != nil {
		return false, f.err
	}
	if f.open == nil {
		file, err := os.CreateTemp(f.dir, "sync-")
		if err != nil {
			return false, err
		}
		f.open = &parcel{
			file: file, out: bufio.NewWriterSize(file, 128<<10),
			extent: extent{from: received, committed: t.CommitTime, arrived: time.Now()},
		}
	}
	f.writing, f.quiet, f.changes, f.bytes = true, false, 0, 0
	f.open.write(t.message)
	return true, nil
}

func (f *feed) add(t *transaction, relation *pglogrepl.RelationMessage, message []byte) {
	p := f.open
	if n := len(p.shapes); n > 0 && p.shapes[n-1].RelationMessage == relation {
		p.shapes[n-1].commit = t.FinalLSN
	} else {
		p.shapes = append(p.shapes, shape{relation, t.FinalLSN})
	}
	p.write(message)
	f.changes, f.bytes = f.changes+1, f.bytes+int64(len(message))
}

// commit ends a transaction, and reports whether that sealed a parcel, after which the stream may have to wait for room.
func (f *feed) commit(end pglogrepl.LSN) (sealed bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := f.open
	if p.changes == 0 {
		f.wake.raise()
	}
	f.writing, p.to, p.changes, p.bytes = false, end, p.changes+f.changes, p.bytes+f.bytes
	switch {
	case f.closed:
		f.drop()
	case f.wanted || p.bytes >= fullBytes:
		f.seal()
		f.wake.raise()
		return true, f.err
	}
	return false, nil
}

// abandon is for a stream that ends within a transaction.
func (f *feed) abandon() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.writing, f.closed = false, true
	f.open.discard()
	f.open = nil
}

func (f *feed) seal() {
	p := f.open
	if f.err = errors.Join(f.err, p.out.Flush(), p.file.Close()); f.err == nil {
		p.out, f.open, f.wanted, f.sealed = nil, nil, false, append(f.sealed, p)
	}
}

func (f *feed) hush() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open != nil && !f.quiet {
		f.wake.raise()
	}
	f.quiet = true
}

func (f *feed) setFlowing(flowing bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.flowing = flowing
	f.room.raise()
}

func (f *feed) backlogged() bool {
	waiting := f.waiting()
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.flowing && !f.closed && f.sealed != nil && waiting.bytes >= backlogBytes
}

// waiting sums up the changes that the lake lacks. Its from is zero if there are none.
func (f *feed) waiting() (all extent) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range append(slices.Clip(f.sealed), f.open) {
		if p != nil && all.from == 0 {
			all = p.extent
		} else if p != nil {
			all.changes, all.bytes = all.changes+p.changes, all.bytes+p.bytes
		}
	}
	return all
}

// due returns when to take the changes, given the earliest time for a few. It is zero while there is nothing to take.
func (f *feed) due(earliest time.Time, interval time.Duration) time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.sealed != nil:
		return time.Now()
	case f.open == nil || f.wanted:
		return time.Time{}
	case f.quiet:
		return earliest
	}
	return f.open.arrived.Add(interval)
}

// take returns the oldest whole transactions, which stay in the feed until they are released.
func (f *feed) take() ([]*parcel, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sealed == nil && f.open != nil {
		if f.wanted = true; !f.writing {
			f.seal()
		}
	}
	return slices.Clone(f.sealed[:min(len(f.sealed), backlogBytes/fullBytes)]), f.err
}

func (f *feed) release(parcels []*parcel) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range parcels {
		p.discard()
	}
	f.sealed = append([]*parcel(nil), f.sealed[len(parcels):]...)
	f.room.raise()
}

// close drops the changes. The follower must have ended.
func (f *feed) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.drop()
	f.room.raise()
}

func (f *feed) drop() {
	for _, p := range f.sealed {
		p.discard()
	}
	if f.sealed = nil; f.open != nil && !f.writing {
		f.open.discard()
		f.open = nil
	}
}
