package flightsrv

import (
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/array"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// maxTicketRows is the size of the largest result that travels in its ticket. Some clients take no message above 4 MiB.
const maxTicketRows = 1 << 20

// results are those of a session's writes that are too large for a ticket. Each waits for one DoGet, or until later ones
// need its room. The zero value is ready to use.
type results struct {
	mu      sync.Mutex
	waiting []ticket
	bytes   int
}

func (r *results) keep(id uint64, rows []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting, r.bytes = append(r.waiting, ticket{id: id, rows: rows}), r.bytes+len(rows)
	for r.bytes > maxMessageBytes {
		r.take(0)
	}
}

func (r *results) take(i int) []byte {
	rows := r.waiting[i].rows
	r.waiting, r.bytes = slices.Delete(r.waiting, i, i+1), r.bytes-len(rows)
	return rows
}

// of returns the result of a write.
func (r *results) of(t ticket) (array.RecordReader, error) {
	if len(t.rows) > 0 {
		return decodeRows(t.rows)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.waiting, func(kept ticket) bool { return kept.id == t.id })
	if i < 0 {
		return nil, status.Error(codes.NotFound, "the write has run, but its result was fetched already, or has made room for later ones")
	}
	return decodeRows(r.take(i))
}
