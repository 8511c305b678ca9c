package tabular

import (
	"sync"
	"sync/atomic"
)

// Meter says how far a reading has come. It is safe for concurrent use.
type Meter struct {
	done, rows atomic.Int64

	mu    sync.Mutex
	phase string
	total int64
}

func (m *Meter) start(phase string, total int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.phase, m.total = phase, total
	m.done.Store(0)
	m.rows.Store(0)
}

// Read returns the share of the current phase that is done, or 0 if that is not known.
func (m *Meter) Read() (phase string, fraction float64, rows int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.total > 0 {
		fraction = min(float64(m.done.Load())/float64(m.total), 1)
	}
	return m.phase, fraction, m.rows.Load()
}

func (m *Meter) finish() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.total = max(m.total, 1)
	m.done.Store(m.total)
}
