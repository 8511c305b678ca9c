package flightsrv

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/internal/duckdb"
)

var errBadTicket = status.Error(codes.PermissionDenied, "the ticket is not one of this user's, or the session that asked for it has ended or is on another server")

// ticket holds all that DoGet needs, so the server keeps nothing for one that is never used. Its
// session's name comes first, and its secret signs it.
type ticket struct {
	id    uint64
	query string
	// rows are the query's parameters or, if there is no query, the result itself, unless that is too large.
	rows []byte
}

func signature(data, secret []byte) []byte {
	mac := hmac.New(sha256.New, secret)
	mac.Write(data)
	return mac.Sum(nil)
}

func (t ticket) encode(issuer *session) []byte {
	data := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(issuer.name[:], t.id), uint64(len(t.query)))
	data = append(append(data, t.query...), t.rows...)
	return append(data, signature(data, issuer.secret)...)
}

// redeem opens a ticket, and returns a context in the session that issued it. That may be another of
// the caller's, because ADBC reads a partition on any connection.
func (s *sessions) redeem(ctx context.Context, signed []byte) (context.Context, ticket, error) {
	var name uuid.UUID
	copy(name[:], signed)
	s.mu.Lock()
	issuer := s.byName[name]
	s.mu.Unlock()
	data, user := signed[:max(len(signed)-sha256.Size, 0)], sessionOf(ctx).user
	if issuer == nil || issuer.user.Name != user.Name || issuer.user.Role != user.Role || !hmac.Equal(signed[len(data):], signature(data, issuer.secret)) {
		return ctx, ticket{}, errBadTicket
	}
	data = data[len(name):]
	length, rest := binary.BigEndian.Uint64(data[8:]), data[16:]
	return context.WithValue(ctx, sessionKey{}, issuer), ticket{id: binary.BigEndian.Uint64(data), query: string(rest[:length]), rows: rest[length:]}, nil
}

// encodeRows reads rows into an Arrow IPC stream in memory.
func encodeRows(rows array.RecordReader) ([]byte, error) {
	var out bytes.Buffer
	writer := ipc.NewWriter(&out, ipc.WithSchema(rows.Schema()))
	for rows.Next() {
		if err := duckdb.Validate(rows.RecordBatch(), rows.Schema()); err != nil { // The writer trusts it.
			return nil, err
		}
		if err := writer.Write(rows.RecordBatch()); err != nil {
			return nil, err
		}
		if out.Len() > maxMessageBytes {
			return nil, status.Error(codes.ResourceExhausted,
				"a statement run as a query can be bound to at most 256 MiB; run it as an update, as ADBC's executemany does")
		}
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	err := writer.Close()
	return out.Bytes(), err
}

func decodeRows(data []byte) (array.RecordReader, error) {
	return ipc.NewReader(bytes.NewReader(data))
}
