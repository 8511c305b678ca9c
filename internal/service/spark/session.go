package spark

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/render"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/query"
)

// patience bounds a call that only tidies up.
const patience = 5 * time.Second

// Session is one of Spark's, with its own settings and temporary views. It is safe for concurrent use.
type Session struct {
	client *Client
	user   string

	entering sync.Mutex
	state    atomic.Pointer[sessionState]
}

type sessionState struct {
	id string
	// observed is Spark's own id for the session, once it has answered. With it, a Spark that was
	// restarted refuses a call, where it would else run it in a new session without our settings.
	observed string
	// place is what Spark was last told.
	place Place
}

// Place is what a session of ours has set that Spark must know.
type Place struct{ Schema, TimeZone string }

// NewSession sends nothing yet.
func (c *Client) NewSession(user string) *Session {
	s := &Session{client: c, user: user}
	s.renew()
	return s
}

func (s *Session) renew() { s.state.Store(&sessionState{id: uuid.NewString()}) }

func (s *Session) request(fields object) object {
	state := s.state.Load()
	maps.Copy(fields, object{"session_id": state.id, "user_context": object{"user_id": s.user}, "client_type": "flightlake"})
	return fields
}

// inSession is request for a call that depends on what the session has set.
func (s *Session) inSession(fields object) object {
	if observed := s.state.Load().observed; observed != "" {
		fields["client_observed_server_side_session_id"] = observed
	}
	return s.request(fields)
}

func (s *Session) set(ctx context.Context, settings map[string]string) (observed string, err error) {
	var pairs []object
	for key, value := range settings {
		pairs = append(pairs, object{"key": key, "value": value})
	}
	return s.client.ask(ctx, "Config", s.inSession(object{"operation": object{"set": object{"pairs": pairs}}}))
}

// Enter makes sure that Spark answers, and brings the session to a place. One that has lapsed starts anew.
func (s *Session) Enter(ctx context.Context, place Place) error {
	s.entering.Lock()
	defer s.entering.Unlock()
	err := s.enter(ctx, place)
	if errors.Is(err, errLapsed) {
		s.renew()
		err = s.enter(ctx, place)
	}
	return err
}

func (s *Session) enter(ctx context.Context, place Place) error {
	was := s.state.Load()
	observed, err := s.set(ctx, map[string]string{
		"spark.sql.session.timeZone": place.TimeZone, "spark.sql.defaultCatalog": catalog.Name,
		// With its cache, Spark would not see what has been committed here.
		"spark.sql.catalog." + catalog.Name + ".cache-enabled":     "false",
		"spark.sql.catalog." + catalog.Name + ".default-namespace": place.Schema,
	})
	if err == nil && was.place.Schema != place.Schema {
		if err = s.exec(ctx, "USE "+name(catalog.Name, place.Schema)); err != nil && fault.KindOf(err) != fault.Unavailable && ctx.Err() == nil {
			err = fault.Unavailable.Errorf("Spark's catalog %s must be this server's, and have the schema %s: %s", catalog.Name, place.Schema, err.Error())
		}
	}
	if err == nil {
		s.state.Store(&sessionState{was.id, observed, place})
	}
	return err
}

// Read runs a function that commits nothing. Where the session is at the place already, that spares a call.
func Read[T any](ctx context.Context, s *Session, place Place, read func() (T, error)) (result T, err error) {
	if s.state.Load().place == place {
		if result, err = read(); !errors.Is(err, errLapsed) {
			return result, err
		}
	}
	if err := s.Enter(ctx, place); err != nil {
		return result, err
	}
	return read()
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
	_, _ = s.client.ask(ctx, method, s.request(request)) // Spark drops what is left idle by itself.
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
