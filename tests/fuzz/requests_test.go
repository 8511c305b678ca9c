package fuzz

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
)

// The input is laid over a real ticket, since a session's name and secret are new each time.
func FuzzTickets(f *testing.F) {
	f.Add([]byte{}, uint8(0))
	f.Add([]byte{}, uint8(33))
	f.Add(append(make([]byte, 110), 0xff), uint8(0))
	client := laketest.Dial(f, laketest.Start(f, engine.Config{Threads: 1}, flightsrv.Config{}).Address)
	info, err := client.Execute(f.Context(), "SELECT 42")
	require.NoError(f, err)
	issued := info.GetEndpoint()[0].GetTicket().GetTicket()
	f.Fuzz(func(t *testing.T, flips []byte, cut uint8) {
		ticket := slices.Clone(issued[:max(len(issued)-int(cut), 0)])
		for i, flip := range flips {
			if i == len(ticket) {
				ticket = append(ticket, 0)
			}
			ticket[i] ^= flip
		}
		rows, err := laketest.Lines(client.DoGet(t.Context(), &flight.Ticket{Ticket: ticket}))
		if err == nil || bytes.Equal(ticket, issued) { // The envelope can change, and leave what is signed as it was.
			require.Equal(t, []string{"42"}, rows, "%v", err)
		} else {
			require.Contains(t, []codes.Code{codes.InvalidArgument, codes.PermissionDenied}, status.Code(err), "%v", err)
		}
	})
}

// noObjects keeps a location in a request from leading to the network.
type noObjects struct{}

func (noObjects) Read(context.Context, string, int64, int64, io.WriterAt) (int64, error) {
	return 0, errors.ErrUnsupported
}
func (noObjects) Write(context.Context, string, io.Reader, int64) error { return errors.ErrUnsupported }
func (noObjects) Create(context.Context, string, []byte) error          { return errors.ErrUnsupported }
func (noObjects) Delete(context.Context, []string) error                { return errors.ErrUnsupported }
func (noObjects) List(context.Context, string, bool, func(string, int64, time.Time)) error {
	return errors.ErrUnsupported
}

func FuzzCatalogRequests(f *testing.F) {
	const schema = `"schema": {"type": "struct", "schema-id": 1, "fields": [{"id": 1, "name": "id", "type": "long", "required": false}]}`
	const version = `"view-version": {"version-id": 2, "schema-id": 0, "timestamp-ms": 1, "summary": {}, "default-namespace": ["main"],
		"representations": [{"type": "sql", "sql": "SELECT 2", "dialect": "duckdb"}]}`
	const spec = `{"fields": [{"source-id": 1, "field-id": 1000, "name": "p", "transform": "bucket[4]"}]}`
	const order = `{"order-id": 1, "fields": [{"source-id": 1, "transform": "identity", "direction": "asc", "null-order": "nulls-last"}]}`
	const name = `{"namespace": ["main"], "name": "t"}`
	seeds := [][2]string{
		{"namespaces", `{"namespace": ["more"], "properties": {"k": "v"}}`},
		{"namespaces/main/properties", `{"updates": {"k": "v"}, "removals": ["j"]}`},
		{"namespaces/main/tables", `{"name": "u", ` + schema + `, "partition-spec": ` + spec + `, "write-order": ` + order + `, "properties": {"format-version": "3"}}`},
		{"namespaces/main/tables/t", `{"requirements": [{"type": "assert-current-schema-id", "current-schema-id": 0}],
			"updates": [{"action": "add-schema", ` + schema + `}, {"action": "set-current-schema", "schema-id": -1}]}`},
		{"namespaces/main/tables/t", `{"updates": [{"action": "add-spec", "spec": ` + spec + `}, {"action": "add-sort-order", "sort-order": ` + order + `}]}`},
		{"namespaces/main/tables/t", `{"updates": [{"action": "add-snapshot", "snapshot": {"snapshot-id": 1, "sequence-number": 9, "timestamp-ms": 1, "manifest-list": "x"}}]}`},
		{"namespaces/main/views", `{"name": "w", ` + schema + `, ` + version + `}`},
		{"namespaces/main/views/v", `{"updates": [{"action": "add-view-version", ` + version + `}, {"action": "set-current-view-version", "view-version-id": -1}]}`},
		{"tables/rename", `{"source": ` + name + `, "destination": {"namespace": ["main"], "name": "r"}}`},
		{"transactions/commit", `{"table-changes": [{"identifier": ` + name + `, "updates": [{"action": "set-properties", "updates": {"k": "v"}}]}]}`},
	}
	for i, seed := range seeds {
		f.Add(uint8(i), seed[1])
		f.Add(uint8(i), "null")
	}
	for _, body := range []string{`{"updates": [null]}`, `{"requirements": [null]}`, `{"table-changes": [null]}`, `{"table-changes": [{}]}`,
		`{"updates": [{"action": "add-schema"}]}`, `{"updates": [{"action": "add-spec"}]}`, `{"updates": [{"action": "add-sort-order"}]}`,
		`{"updates": [{"action": "add-snapshot"}]}`, `{"updates": [{"action": "add-view-version"}]}`, `{"name": "w", ` + schema + `}`} {
		for _, route := range []uint8{3, 6, 7, 9} {
			f.Add(route, body)
		}
	}
	lake := laketest.Open(f, engine.Config{Threads: 1, FileIO: noObjects{}})
	session, changed := lake.NewSession(), true
	f.Fuzz(func(t *testing.T, route uint8, body string) {
		if changed {
			for _, name := range []string{"t", "u", "r", "v", "w"} { // A request may have made either kind.
				if _, err := session.Exec(t.Context(), "DROP TABLE IF EXISTS "+name); err != nil {
					_, err = session.Exec(t.Context(), "DROP VIEW "+name)
					require.NoError(t, err)
				}
			}
			_, err := session.Exec(t.Context(), "CREATE TABLE t (id INT); CREATE VIEW v AS SELECT 1 AS id")
			require.NoError(t, err)
		}
		reply := httptest.NewRecorder()
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/"+seeds[int(route)%len(seeds)][0], strings.NewReader(body))
		lake.ServeCatalog(reply, request, engine.User{Name: "writer", Role: engine.Writer})
		changed = reply.Code < http.StatusMultipleChoices
		require.Less(t, reply.Code, http.StatusInternalServerError, reply.Body.String())
	})
}
