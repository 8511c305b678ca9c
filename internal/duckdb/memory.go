package duckdb

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
)

const (
	minRowGroupBytes = 16 << 20
	maxRowGroupBytes = 128 << 20

	minResultBufferBytes = 1 << 20
	maxResultBufferBytes = 10 << 20 // DuckDB's default.

	// threadWorkBytes is what a thread needs to read or write a row group of narrow rows.
	threadWorkBytes = 32 << 20

	// limitSteps is in how many steps DuckDB's limit follows the Arrow buffers. Setting it takes a statement.
	limitSteps = 16
)

// budget shares a database's memory limit between DuckDB and the Arrow buffers on their way in and out.
// DuckDB does not count those, so its own limit is lowered by what they take, down to a half.
type budget struct {
	limit   int64 // Zero if there is none.
	threads int64
	arrow   atomic.Int64

	mu      sync.Mutex
	lowered int64
}

func (b *budget) configure(config Config) {
	b.limit = config.MemoryLimit
	b.threads = int64(cmp.Or(config.Threads, runtime.NumCPU()))
}

// share returns a fraction of the limit, within bounds.
func (b *budget) share(divisor, least, most int64) int64 {
	if b.limit == 0 {
		return most
	}
	return min(max(b.limit/divisor, least), most)
}

// resultBufferBytes is how far a query may get ahead of its reader.
func (b *budget) resultBufferBytes() int64 {
	return b.share(128, minResultBufferBytes, maxResultBufferBytes)
}

// rowGroupBytes is a thread's share for a row group that it writes. It needs up to four times that,
// for the rows, their pages and the compressed pages, and as much may go to what it reads.
func (b *budget) rowGroupBytes() int64 {
	return b.share(8*b.threads, minRowGroupBytes, maxRowGroupBytes)
}

// RowGroupBytes returns how large a Parquet row group may be in memory.
func (conn *Conn) RowGroupBytes() int64 {
	if conn.HasWideRows() { // A single column then takes all of it, and its buffers grow by doubling.
		return conn.db.budget.rowGroupBytes() / 2
	}
	return conn.db.budget.rowGroupBytes()
}

// CanScan reports whether each thread can hold this much of a file while a statement writes.
func (conn *Conn) CanScan(bytes int64) bool {
	b := &conn.db.budget
	return bytes <= b.share(4*b.threads, 2*minRowGroupBytes, math.MaxInt64)
}

// ArrowBytes returns the memory that is set aside for the results and streams in progress.
func (db *DB) ArrowBytes() int64 { return db.budget.arrow.Load() }

// HasSpareMemory reports whether DuckDB and the Arrow buffers together use less than half of the limit.
// It runs a query, so no callback from DuckDB may call it.
func (db *DB) HasSpareMemory() bool {
	return db.budget.limit == 0 || db.usesLessThan(db.budget.limit/2-db.ArrowBytes())
}

// IsFull reports whether DuckDB lacks the memory for a small statement, even after spilling what it can.
// It runs a query, so no callback from DuckDB may call it.
func (db *DB) IsFull() bool {
	b := &db.budget
	needed := min(b.limit/4, max(b.threads, 2)*threadWorkBytes)
	// This comes before the lock, which reading the query's result takes too.
	if b.limit == 0 || db.usesLessThan(b.limit-min(db.ArrowBytes(), b.limit/2)-needed) {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	current := b.limit - b.lowered
	most := current - needed
	// DuckDB does not tell how much it could spill, but it refuses a limit that spilling cannot reach.
	if db.setMemoryLimit(most) != nil {
		return true
	}
	if db.setMemoryLimit(current) != nil {
		b.lowered = b.limit - most // The next change of the Arrow buffers then tries again.
	}
	return false
}

func (db *DB) usesLessThan(bytes int64) bool {
	conn, err := db.Connect()
	if err != nil {
		return false
	}
	defer conn.Close()
	// The blocks of attached databases are only a cache, which DuckDB drops as it needs the room.
	rows, err := conn.Strings(context.Background(), fmt.Sprintf("SELECT sum(memory_usage_bytes) < %d FROM duckdb_memory() WHERE tag <> 'BASE_TABLE'", bytes), nil)
	return err == nil && rows[0][0].String == "true"
}

// reservation is the memory that is set aside for one result or stream.
type reservation struct {
	db    *DB
	bytes int64
}

// growTo raises the reservation, unless it is that large already.
func (r *reservation) growTo(bytes int64) {
	if bytes > r.bytes {
		r.db.addArrowBytes(bytes - r.bytes)
		r.bytes = bytes
	}
}

func (r *reservation) release() {
	if r.bytes > 0 {
		r.db.addArrowBytes(-r.bytes)
		r.bytes = 0
	}
}

func (db *DB) addArrowBytes(change int64) {
	b := &db.budget
	b.arrow.Add(change)
	step := b.limit / limitSteps
	if step == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	wanted := min(b.arrow.Load()/step, limitSteps/2) * step
	// DuckDB refuses a limit below what it cannot spill. The next change then tries again.
	if wanted != b.lowered && db.setMemoryLimit(b.limit-wanted) == nil {
		b.lowered = wanted
	}
}

func (db *DB) setMemoryLimit(bytes int64) error {
	return db.Exec(fmt.Sprintf("SET GLOBAL memory_limit = '%dB'", bytes))
}

// Reserve sets memory aside for something other than the database, until release is called.
func (db *DB) Reserve(bytes int64) (release func()) {
	r := &reservation{db: db}
	r.growTo(bytes)
	return r.release
}
