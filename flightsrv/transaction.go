package flightsrv

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/internal/base/quote"
)

// A transaction belongs to the session, not to the calls that name it: ADBC sends no id with an
// ingest or a listing, and keeps sending a prepared statement made under an earlier id.
//
// A statement that is meant for a transaction must never be committed alone. The danger is a client that brings no
// token: when gRPC reconnects, it gets a new session in autocommit, and is not told. For such a client:
//
//   - A BEGIN in SQL must end within its text, since nothing in a later call would show that it belongs to it.
//   - BeginTransaction works, since a new session refuses the id and the prepared statements of the old one. A write
//     that leaves the id out is refused while the transaction is open, so that no program comes to rely on it.
//   - ADBC cannot put the id on an ingest. But it greets the server when it connects and not when gRPC reconnects,
//     so its ingest is refused in a session that has had no greeting.

const recognitionRemedy = "log in with a Handshake, or keep cookies (in ADBC, set adbc.flight.sql.rpc.with_cookie_middleware to true)"

var (
	errUnrecognized = status.Error(codes.InvalidArgument,
		"nothing was run: this call has no session token or cookie, so after a lost connection the statements that follow BEGIN would each be committed alone; "+
			"use the driver's own transactions, or send BEGIN and COMMIT in one text, or "+recognitionRemedy)
	errNoTransactionID = status.Error(codes.InvalidArgument,
		"nothing was run: a transaction is open, and this write has neither its id nor a session token or cookie; send the id, or "+recognitionRemedy)
	errReconnected = status.Error(codes.Unauthenticated,
		"nothing was written: the connection was lost, and with it the session and any transaction that this ingest was meant for; connect again")
)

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
	if sessionOf(ctx).undoesFailedCommit(request) {
		return nil
	}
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
	if err = end(ctx); err != nil && s.InTransaction() { // The call was cancelled, and drivers drop the id all the same.
		_ = s.Rollback(context.WithoutCancel(ctx)) // It fails only if the transaction or the session has just ended.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err == nil:
		s.transaction = ""
	case calledBy(ctx, adbc): // It stays out of autocommit, so the id stays too, and an ingest joins an empty transaction.
	default: // Others go back to autocommit, as a pooled connection of database/sql does.
		s.transaction, s.failedCommit = "", s.transaction
	}
	return err
}

// undoesFailedCommit reports whether a request rolls back what a failed commit has already rolled back.
func (s *session) undoesFailedCommit(request flightsql.ActionEndTransactionRequest) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return request.GetAction() == flightsql.EndTransactionRollback && s.failedCommit != "" && s.failedCommit == string(request.GetTransactionId())
}

// checkWrite refuses a write that would join the open transaction now, but be committed alone after a reconnect.
func (s *session) checkWrite(ctx context.Context, id []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(id) == 0 && s.transaction != "" && !bringsToken(ctx) {
		return errNoTransactionID
	}
	return nil
}

// checkIngest is checkWrite for an ingest.
func (s *session) checkIngest(ctx context.Context, id []byte) error {
	switch {
	case len(id) > 0 || bringsToken(ctx) || !calledBy(ctx, adbc):
		return s.checkWrite(ctx, id)
	case !s.greeted.Load():
		return errReconnected
	}
	return nil
}

// GetFlightInfoSqlInfo notes ADBC's greeting, which asks only whether the server has transactions.
func (h *handler) GetFlightInfoSqlInfo(ctx context.Context, command flightsql.GetSqlInfo, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	if slices.Equal(command.GetInfo(), []uint32{uint32(flightsql.SqlInfoFlightSqlServerTransaction)}) {
		sessionOf(ctx).greeted.Store(true)
	}
	return h.BaseServer.GetFlightInfoSqlInfo(ctx, command, descriptor)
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
