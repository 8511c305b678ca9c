package process

import (
	"runtime"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// Thread runs functions, one at a time, on a thread of the operating system that is its own.
type Thread struct {
	work chan func() error
	done chan error
}

// NewThread starts one. In the background it gets about a tenth of a core that others want too, and so do the
// threads that C code starts from it.
func NewThread(background bool) *Thread {
	t := &Thread{make(chan func() error), make(chan error)}
	go func() {
		defer close(t.done)
		runtime.LockOSThread() // Never unlocked, so the thread ends here. Its priority could not be raised again.
		if background {
			lowerPriority()
		}
		for run := range t.work {
			t.done <- func() (err error) {
				defer fault.Recover(&err)
				return run()
			}()
		}
	}()
	return t
}

// Run waits for a function to have run.
func (t *Thread) Run(run func() error) error {
	t.work <- run
	return <-t.done
}

// Close ends the thread.
func (t *Thread) Close() {
	close(t.work)
	for range t.done {
	}
}
