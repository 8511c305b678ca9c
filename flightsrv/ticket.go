package flightsrv

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var errBadTicket = status.Error(codes.PermissionDenied, "the ticket is not one of this session's: only the session that asked for a result can fetch it")

// ticket holds all that DoGet needs, so the server keeps nothing for one that is never used. Its
// session's secret signs it.
type ticket struct {
	id    uint64
	query string
	// rows are the query's parameters or, if there is no query, the result itself.
	rows []byte
}

func signature(data, secret []byte) []byte {
	mac := hmac.New(sha256.New, secret)
	mac.Write(data)
	return mac.Sum(nil)
}

func (t ticket) encode(secret []byte) []byte {
	data := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, t.id), uint64(len(t.query)))
	data = append(append(data, t.query...), t.rows...)
	return append(data, signature(data, secret)...)
}

func decodeTicket(signed, secret []byte) (ticket, error) {
	data := signed[:max(len(signed)-sha256.Size, 0)]
	if !hmac.Equal(signed[len(data):], signature(data, secret)) {
		return ticket{}, errBadTicket
	}
	length, rest := binary.BigEndian.Uint64(data[8:]), data[16:]
	return ticket{id: binary.BigEndian.Uint64(data), query: string(rest[:length]), rows: rest[length:]}, nil
}

// encodeRows reads rows into an Arrow IPC stream in memory.
func encodeRows(rows array.RecordReader) ([]byte, error) {
	var out bytes.Buffer
	writer := ipc.NewWriter(&out, ipc.WithSchema(rows.Schema()))
	for rows.Next() {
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
