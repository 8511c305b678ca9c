package flightsrv

import (
	"encoding/json"

	"github.com/apache/arrow-go/v18/arrow/flight"
)

// Actions of our own, on the statements in progress in the caller's session. A write has no ticket to name it by.
const (
	// ProgressAction answers with a Progress as JSON for each.
	ProgressAction = "flightlake.Progress"
	// InterruptAction cancels them. Unlike a client that hangs up, its caller still learns whether a write had committed.
	InterruptAction = "flightlake.Interrupt"
)

// Progress is how far a statement has come.
type Progress struct {
	// State is as in sys.queries.
	State string `json:"state"`
	// Fraction estimates how much of the current step is done. It is 0 without the setting track_progress.
	Fraction     float64 `json:"fraction"`
	FilesScanned int64   `json:"files_scanned"`
	RowsReturned int64   `json:"rows_returned"`
}

func sendProgress(stream flight.FlightService_DoActionServer) error {
	for _, q := range sessionOf(stream.Context()).Running() {
		body, err := json.Marshal(Progress{q.State, q.Progress, q.FilesScanned, q.RowsReturned})
		if err == nil {
			err = stream.Send(&flight.Result{Body: body})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
