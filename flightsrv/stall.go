package flightsrv

import (
	"cmp"
	"context"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
)

const (
	// crowdedShare of the timeout is enough while other statements wait for the memory.
	crowdedShare = 60
	// fullPatience is enough while memory is so full that no other statement can run.
	fullPatience = time.Second
	// briefWait is how long a client may take over a batch without counting as slow.
	briefWait = 100 * time.Millisecond
)

// patience is how long a statement may hold its memory for a client that does nothing.
type patience struct {
	timeout     time.Duration
	shouldEvict func(overdue bool) bool
}

// waiter applies a patience to one download or upload.
type waiter struct {
	patience
	// slow adds up the waits that were not brief, so that a trickle cannot hold the memory for good.
	slow time.Duration
	// all adds up every wait since the first one began.
	all   time.Duration
	first time.Time
}

// await runs wait until that reports success, or the patience is over. Wait must return false when the alarm rings.
func (w *waiter) await(wait func(alarm <-chan time.Time) bool) error {
	share := max(w.timeout/crowdedShare, time.Millisecond)
	start, alarm := time.Now(), time.NewTicker(min(share, briefWait))
	defer alarm.Stop()
	if w.first.IsZero() {
		w.first = start
	}
	// A client can take up nearly all of the time in waits too brief for the alarm.
	if w.all >= fullPatience && w.all >= start.Sub(w.first)*4/5 && w.shouldEvict(false) {
		return evicted(w.all)
	}
	for !wait(alarm.C) {
		waited := time.Since(start)
		if waited >= w.timeout {
			return fault.TimedOut.Errorf("the statement was cancelled, because its client did nothing for stall_timeout = %s", w.timeout)
		}
		if total := w.slow + waited; total >= min(share, fullPatience) && w.shouldEvict(total >= share) {
			return evicted(total)
		}
	}
	waited := time.Since(start)
	w.all += waited
	if waited >= briefWait {
		w.slow += waited
	}
	return nil
}

func evicted(waited time.Duration) error {
	return fault.TimedOut.Errorf("the statement was cancelled, because its client did nothing for %s while others waited for its memory; keep up with the server, or raise memory_limit",
		waited.Round(time.Millisecond))
}

// largeMessageBytes is the size from which a batch is worth a run of the garbage collector.
const largeMessageBytes = 16 << 20

// askAgain is no message. Whoever takes it shows that the next one is wanted.
var askAgain = new(flight.FlightData)

// incoming is an upload on which the server can stop waiting. gRPC's own Recv returns only when the call is over.
type incoming struct {
	flight.FlightService_DoPutServer
	wait      waiter
	messages  chan *flight.FlightData
	err       error // Set before messages is closed.
	peeked    *flight.FlightData
	stopped   chan struct{}
	interrupt func()
}

type incomingKey struct{}

func receive(stream flight.FlightService_DoPutServer, p patience) *incoming {
	in := &incoming{FlightService_DoPutServer: stream, wait: waiter{patience: p}, messages: make(chan *flight.FlightData), stopped: make(chan struct{})}
	in.interrupt = sync.OnceFunc(func() { close(in.stopped) })
	// The end of the call ends the stream's context, and with it this goroutine.
	go func() {
		defer close(in.messages)
		defer fault.Recover(&in.err)
		in.err = in.pump()
	}()
	return in
}

// pump receives messages one ahead of their use, except after a large one.
func (in *incoming) pump() error {
	stream := in.FlightService_DoPutServer
	freeAtTheEnd := sync.OnceFunc(func() { context.AfterFunc(stream.Context(), freeMessages) })
	for {
		message, err := stream.Recv()
		if err != nil {
			return err
		}
		if err := checkSizes(message); err != nil {
			return err
		}
		large := len(message.DataBody) >= largeMessageBytes
		if err := in.pass(message); err != nil {
			return err
		}
		if large {
			freeAtTheEnd()
			if err := in.pass(askAgain); err != nil {
				return err
			}
			runtime.GC() // By itself the collector would let several of them pile up.
		}
	}
}

func (in *incoming) pass(message *flight.FlightData) error {
	ctx := in.FlightService_DoPutServer.Context()
	select {
	case in.messages <- message:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// freeMessages gives the memory of large messages back to the system, since DuckDB cannot use Go's heap.
func freeMessages() {
	runtime.GC() // It takes two runs to empty gRPC's pools.
	debug.FreeOSMemory()
}

func (in *incoming) Context() context.Context {
	return context.WithValue(in.FlightService_DoPutServer.Context(), incomingKey{}, in)
}

func (in *incoming) Recv() (message *flight.FlightData, err error) {
	if message, in.peeked = in.peeked, nil; message != nil {
		return message, nil
	}
	stalled := in.wait.await(func(alarm <-chan time.Time) bool {
		select {
		case message = <-in.messages:
			if message == nil {
				err = in.err
			}
		case <-in.stopped:
			err = context.Canceled
		case <-alarm:
			return false
		}
		return true
	})
	if message == askAgain {
		return in.Recv()
	}
	return message, cmp.Or(stalled, err)
}

// awaitCommand holds back the refusal of an upload until its first message has come. If the call is over
// before that is sent, arrow-go's client, and so ADBC, reports a bare EOF and never asks for the reason.
func awaitCommand(stream grpc.ServerStream) {
	ctx, cancel := context.WithTimeout(stream.Context(), time.Second)
	defer cancel()
	_, _ = parallel.UnlessCancelled(ctx, func() (any, error) { return nil, stream.RecvMsg(new(flight.FlightData)) })
}
