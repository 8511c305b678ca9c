package spark

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/query"
	"github.com/flightlake/flightlake/internal/render"
)

// patience bounds a call that only tidies up.
const patience = 5 * time.Second

// Session is one of Spark's, with its own settings and temporary views. It is safe for concurrent use.
type Session struct {
	client   *Client
	id, user string

	mu sync.Mutex
	// place is what Spark was last told.
	place Place
}

// Place is what a session of ours has set that Spark must know.
type Place struct{ Schema, TimeZone string }

// NewSession sends nothing yet.
func (c *Client) NewSession(user string) *Session {
	return &Session{client: c, id: uuid.NewString(), user: user}
}

func (s *Session) request(fields object) object {
	maps.Copy(fields, object{"session_id": s.id, "user_context": object{"user_id": s.user}, "client_type": "flightlake"})
	return fields
}

func (s *Session) set(ctx context.Context, settings map[string]string) error {
	var pairs []object
	for key, value := range settings {
		pairs = append(pairs, object{"key": key, "value": value})
	}
	return s.client.ask(ctx, "Config", s.request(object{"operation": object{"set": object{"pairs": pairs}}}))
}

// Enter makes sure that Spark answers, and brings the session to a place. It sends the settings each
// time, since a Spark that was restarted would take the id for a new session's.
func (s *Session) Enter(ctx context.Context, place Place) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.set(ctx, map[string]string{
		"spark.sql.session.timeZone": place.TimeZone, "spark.sql.defaultCatalog": catalog.Name,
		// With its cache, Spark would not see what has been committed here.
		"spark.sql.catalog." + catalog.Name + ".cache-enabled":     "false",
		"spark.sql.catalog." + catalog.Name + ".default-namespace": place.Schema,
	})
	if err == nil && s.place.Schema != place.Schema {
		if err = s.exec(ctx, "USE "+name(catalog.Name, place.Schema)); err != nil && fault.KindOf(err) != fault.Unavailable && ctx.Err() == nil {
			err = fault.Unavailable.Errorf("Spark's catalog %s must be this server's, and have the schema %s: %s", catalog.Name, place.Schema, err.Error())
		}
	}
	if err == nil {
		s.place = place
	}
	return err
}

// Close frees what Spark keeps for the session. There may be no Session.
func (s *Session) Close() {
	if s != nil {
		s.tidy("ReleaseSession", object{})
	}
}

func (s *Session) tidy(method string, request object) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_ = s.client.ask(ctx, method, s.request(request)) // Spark drops what is left idle by itself.
}

func statement(sql string) object { return object{"sql": object{"query": sql}} }

// Query starts a statement. Its rows arrive only as fast as they are read, and releasing them early stops it.
func (s *Session) Query(ctx context.Context, sql string) (array.RecordReader, error) {
	return s.execute(ctx, statement(sql))
}

// Describe returns a query's columns, and reads no rows.
func (s *Session) Describe(ctx context.Context, sql string) (*arrow.Schema, error) {
	rows, err := query.Buffered(s.execute(ctx, object{"limit": object{"input": statement(sql), "limit": 0}}))
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	return rows.Schema(), nil
}

// Write runs a statement that may commit, and returns its few rows.
func (s *Session) Write(ctx context.Context, sql string) (array.RecordReader, error) {
	rows, err := query.Buffered(s.Query(ctx, sql))
	if err != nil && (ctx.Err() != nil || fault.KindOf(err) == fault.Unavailable || strings.Contains(err.Error(), "Cannot determine whether the commit")) {
		return nil, fault.OutcomeUnknown.Errorf("Spark may or may not have committed; look before you repeat the statement: %s", err.Error())
	}
	return rows, err
}

func (s *Session) fetch(ctx context.Context, sql string) ([][]string, error) {
	rows, err := s.Query(ctx, sql)
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	return render.Cells(rows)
}

func (s *Session) exec(ctx context.Context, sql string) error {
	_, err := s.fetch(ctx, sql)
	return err
}

func (s *Session) count(ctx context.Context, sql string) (n int64, err error) {
	rows, err := s.fetch(ctx, sql)
	if err == nil {
		_, err = fmt.Sscan(rows[0][0], &n)
	}
	return n, err
}
