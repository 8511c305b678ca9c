package flightsrv

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// maxCancelled is how many cancelled tickets a session remembers.
const maxCancelled = 1000

var errCancelled = fault.Cancelled.Errorf("the statement was cancelled by its client")

// fetches are a session's DoGet calls, by the ids of their tickets. The zero value is ready to use.
type fetches struct {
	mu        sync.Mutex
	running   []*fetch
	cancelled []uint64
}

type fetch struct {
	id     uint64
	cancel context.CancelCauseFunc
}

// start returns the context for a ticket's query, and the function to call at its end.
func (f *fetches) start(ctx context.Context, id uint64) (context.Context, func(error)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	ctx, cancel := context.WithCancelCause(ctx)
	if slices.Contains(f.cancelled, id) {
		cancel(errCancelled)
	}
	started := &fetch{id, cancel}
	f.running = append(f.running, started)
	return ctx, func(err error) {
		cancel(err)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.running = slices.DeleteFunc(f.running, func(other *fetch) bool { return other == started })
	}
}

func (f *fetches) cancel(id uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cancelled = append(f.cancelled[max(len(f.cancelled)+1-maxCancelled, 0):], id)
	for _, running := range f.running {
		if running.id == id {
			running.cancel(errCancelled)
		}
	}
}

func (h *handler) CancelFlightInfo(ctx context.Context, request *flight.CancelFlightInfoRequest) (flight.CancelFlightInfoResult, error) {
	outcome := flight.CancelStatusNotCancellable // A write has already run, and a listing takes no time.
	for _, endpoint := range request.GetInfo().GetEndpoint() {
		if endpoint.GetTicket() == nil {
			continue
		}
		statement, notOne := flightsql.GetStatementQueryTicket(endpoint.GetTicket())
		if notOne != nil {
			continue
		}
		ctx, t, err := h.sessions.redeem(ctx, statement.GetStatementHandle())
		if err != nil {
			return flight.CancelFlightInfoResult{}, err
		}
		if t.query != "" {
			sessionOf(ctx).fetches.cancel(t.id)
			outcome = flight.CancelStatusCancelled
		}
	}
	return flight.CancelFlightInfoResult{Status: outcome}, nil
}

// RenewFlightEndpoint has nothing to do, since a ticket lasts as long as its session.
func (h *handler) RenewFlightEndpoint(_ context.Context, request *flight.RenewFlightEndpointRequest) (*flight.FlightEndpoint, error) {
	return request.GetEndpoint(), nil
}
