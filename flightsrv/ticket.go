package flightsrv

import (
	"bytes"
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var errBadTicket = status.Error(codes.InvalidArgument, "the ticket is not one of this server's")

// ticket holds all that DoGet needs, so the server keeps nothing for one that is never used. It
// grants nothing either: its query runs in the session of whoever presents it.
type ticket struct {
	query string
	// rows are the query's parameters or, if there is no query, the result itself.
	rows []byte
}

func (t ticket) encode() []byte {
	return append(append(binary.AppendUvarint(nil, uint64(len(t.query))), t.query...), t.rows...)
}

func decodeTicket(data []byte) (ticket, bool) {
	length, n := binary.Uvarint(data)
	if n <= 0 || length > uint64(len(data)-n) {
		return ticket{}, false
	}
	return ticket{query: string(data[n:][:length]), rows: data[n:][length:]}, true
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
	reader, err := ipc.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, errBadTicket
	}
	return reader, nil
}
