package pgsync

import (
	"hash/maphash"
	"math"
)

// DuckDB spills what does not fit in memory, but it works on vectors of 2,048 rows, however wide, and holds several
// at once. So a commit's rows are cut into segments, each of which is one statement of the same transaction.
const (
	vectorRows = 2048
	// segmentsInMemory leaves room for a statement's copies of its rows, and for the sources that commit at once.
	segmentsInMemory = 32
)

// quota says when a segment is full. Narrow rows do not count, since a whole vector of them is within the limit.
type quota struct {
	limit, used int64
}

func newQuota(memoryLimit int64) quota {
	return quota{limit: max(memoryLimit/segmentsInMemory, batchBytes)}
}

func (q *quota) isWide(rowBytes int) bool { return int64(rowBytes) > q.limit/vectorRows }

func (q *quota) charge(rowBytes int) {
	if q.isWide(rowBytes) {
		q.used += int64(rowBytes)
	}
}

func (q *quota) full() bool { return q.used >= q.limit }

// largeRowBytes is about where PostgreSQL starts to keep a row's values apart, and to leave them out of updates.
const largeRowBytes = 2000

// widths sums up the whole rows that a source has sent since its last copy began. An update or a deletion also loads
// the stored row, whose size only these can suggest.
type widths struct {
	All   tally `json:"all"`
	Large tally `json:"large"`
}

type tally struct {
	Rows  int64 `json:"rows"`
	Bytes int64 `json:"bytes"`
}

func (t *tally) add(rowBytes int) {
	t.Rows++
	t.Bytes += int64(rowBytes)
}

func (t tally) mean() int { return int(t.Bytes / max(t.Rows, 1)) }

func (w *widths) add(rowBytes int) {
	w.All.add(rowBytes)
	if rowBytes > largeRowBytes {
		w.Large.add(rowBytes)
	}
}

// pace bounds the changes in a segment, for stored rows that are much wider than the widths suggest.
// The bound falls quickly when a statement runs out of memory, and rises slowly with each that does not.
type pace int64

const unbounded pace = math.MaxInt64 / 2

func slowerThan(changes int64) pace { return pace(max(changes/8, 1)) }

func (p pace) faster() pace { return min(p+p/8+1, unbounded) }

// maxTransactionKeys bounds the memory of transactionKeys.
const maxTransactionKeys = 1 << 19

// transactionKeys finds a key that one transaction changes in two segments. With versions, the second change then
// needs a later instant, because the first has already become a version.
type transactionKeys struct {
	seed maphash.Seed
	// hashes are of the transaction's keys so far, and earlier of those from before this segment.
	hashes  []uint64
	earlier map[uint64]bool
	// overflowed says that earlier is incomplete, so that any key may be among them.
	overflowed bool
}

func (k *transactionKeys) clear() { *k = transactionKeys{seed: k.seed} }

// cut starts a segment.
func (k *transactionKeys) cut() {
	k.overflowed = len(k.hashes) == maxTransactionKeys
	k.earlier = make(map[uint64]bool, len(k.hashes))
	for _, hash := range k.hashes {
		k.earlier[hash] = true
	}
}

// repeats adds a row's key, and reports whether an earlier segment may have had it. If so, those segments are forgotten.
func (k *transactionKeys) repeats(columns []column, row [][]byte) bool {
	var hash uint64
	for i, c := range columns {
		if c.Key {
			hash = hash*31 + maphash.Bytes(k.seed, row[i])
		}
	}
	repeated := k.overflowed || k.earlier[hash]
	if repeated {
		k.clear()
	}
	if len(k.hashes) < maxTransactionKeys {
		k.hashes = append(k.hashes, hash)
	}
	return repeated
}
