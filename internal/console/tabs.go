package console

import (
	"crypto/rand"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/fault"
)

var errEnded = errors.New("the session has ended or is on another server, with its settings, temporary tables and transaction")

// tabs are the sessions of open pages. The zero value is ready to use. The engine's end closes those that remain.
type tabs struct {
	mu   sync.Mutex
	open map[string]*tab
}

type tab struct {
	session *engine.Session
	user    engine.User
	calls   int
	idle    time.Duration
	expiry  *time.Timer
}

func (t *tabs) add(session *engine.Session, user engine.User, limit int, idle time.Duration) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.open) >= limit {
		return "", fault.Exhausted.Errorf("the console is at its limit of max_sessions = %d; close some tabs", limit)
	}
	if t.open == nil {
		t.open = map[string]*tab{}
	}
	id := rand.Text()
	t.open[id] = &tab{session: session, user: user, idle: idle, expiry: time.AfterFunc(idle, func() {
		_ = t.close(id) // At worst, its temporary files stay until the next start.
	})}
	return id, nil
}

// enter keeps a session from expiring until leave. It is only for the user who opened it, with the same rights.
func (t *tabs) enter(id string, user engine.User) (_ *engine.Session, leave func(), _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.open[id]
	if found == nil || !reflect.DeepEqual(found.user, user) {
		return nil, nil, errEnded
	}
	found.calls++
	found.expiry.Stop()
	return found.session, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if found.calls--; found.calls == 0 && t.open[id] != nil {
			found.expiry.Reset(found.idle)
		}
	}, nil
}

func (t *tabs) close(id string) error {
	t.mu.Lock()
	found := t.open[id]
	delete(t.open, id)
	t.mu.Unlock()
	if found == nil {
		return nil
	}
	found.expiry.Stop()
	return found.session.Close()
}
