package flightsrv

import (
	"context"
	"crypto/rand"

	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/internal/quote"
)

// A transaction belongs to the session, not to the calls that name it: ADBC sends no id with an
// ingest or a listing, and keeps sending a prepared statement made under an earlier id.

var errNoTransaction = status.Error(codes.InvalidArgument,
	"the session has no such transaction: it has ended, or the connection was lost and it was rolled back, or it is on another server")

func (h *handler) BeginTransaction(ctx context.Context, _ flightsql.ActionBeginTransactionRequest) ([]byte, error) {
	s := sessionOf(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.Begin(); err != nil {
		return nil, err
	}
	s.transaction = rand.Text()
	return []byte(s.transaction), nil
}

func (h *handler) EndTransaction(ctx context.Context, request flightsql.ActionEndTransactionRequest) error {
	s, err := joined(ctx, request.GetTransactionId())
	if err != nil {
		return err
	}
	end := s.Rollback
	switch request.GetAction() {
	case flightsql.EndTransactionCommit:
		end = s.Commit
	case flightsql.EndTransactionRollback:
	default:
		return status.Error(codes.InvalidArgument, "EndTransaction must say whether to commit or to roll back")
	}
	// After a failed commit the id stays, for an empty transaction, so that a client can roll back or go on.
	if err := end(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.transaction = ""
	return nil
}

// joined returns the caller's session, having checked that it is in the transaction the call names.
func joined(ctx context.Context, id []byte) (*session, error) {
	s := sessionOf(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(id) > 0 && string(id) != s.transaction {
		return nil, errNoTransaction
	}
	if s.transaction != "" && !s.InTransaction() { // It ended by SQL, but the client expects no autocommit.
		return s, s.Begin()
	}
	return s, nil
}

func (h *handler) BeginSavepoint(ctx context.Context, request flightsql.ActionBeginSavepointRequest) ([]byte, error) {
	s, err := joined(ctx, request.GetTransactionId())
	if err != nil {
		return nil, err
	}
	id := rand.Text()
	_, err = s.Exec(ctx, "SAVEPOINT "+quote.Name(id))
	return []byte(id), err
}

func (h *handler) EndSavepoint(ctx context.Context, request flightsql.ActionEndSavepointRequest) error {
	verb, known := map[flightsql.EndSavepointRequestType]string{
		flightsql.EndSavepointRelease: "RELEASE SAVEPOINT ", flightsql.EndSavepointRollback: "ROLLBACK TO SAVEPOINT ",
	}[request.GetAction()]
	if !known {
		return status.Error(codes.InvalidArgument, "EndSavepoint must say whether to release or to roll back")
	}
	_, err := sessionOf(ctx).Exec(ctx, verb+quote.Name(string(request.GetSavepointId())))
	return err
}
