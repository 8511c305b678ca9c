package console

import (
	"crypto/rand"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/flightlake/flightlake/engine"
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
	login   *login // Nil if it was opened without one.
	release func()
	calls   int
	idle    time.Duration
	expiry  *time.Timer
}

func (t *tabs) add(added *tab) (id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open == nil {
		t.open = map[string]*tab{}
	}
	id = rand.Text()
	added.expiry = time.AfterFunc(added.idle, func() {
		_ = t.close(id) // At worst, its temporary files stay until the next start.
	})
	t.open[id] = added
	return id
}

// enter keeps a session from expiring until leave. It is only for the user who opened it, with the same rights and login.
func (t *tabs) enter(id string, user engine.User, by *login) (_ *engine.Session, leave func(), _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.open[id]
	if found == nil || found.login != by || !reflect.DeepEqual(found.user, user) {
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
	defer found.release()
	return found.session.Close()
}

// closeLogin closes the tabs of a login, all at once, and waits for their statements to stop.
func (t *tabs) closeLogin(ended *login) {
	var closing sync.WaitGroup
	t.mu.Lock()
	for id, other := range t.open {
		if other.login == ended {
			closing.Go(func() { _ = t.close(id) }) // At worst, its temporary files stay until the next start.
		}
	}
	t.mu.Unlock()
	closing.Wait()
}
