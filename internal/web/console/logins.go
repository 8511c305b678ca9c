package console

import (
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/base/fault"
)

// The page does not use the signed tokens that other clients get, since those cannot be taken back before they
// expire. It trades the user's password or JWT for a random token that only this process knows. Logging out deletes
// that, and then no copy of it works anywhere.
const tokenPrefix = "flightlake.console."

// maxLoginsPerUser bounds the memory of logins whose tabs were closed. A further one ends the user's oldest.
const maxLoginsPerUser = 1000

var errLoggedOut = fault.Unidentified.Errorf("the login has ended or expired, or the server has restarted; log in again")

// login is one use of the page's login form. Duplicates of a tab share it.
type login struct {
	// digest is the token's, so that the time which a lookup takes tells nothing about tokens.
	digest  [sha256.Size]byte
	user    engine.User
	expires time.Time
	timer   *time.Timer
}

// logins are those that have not ended.
type logins struct {
	// ended is called once for each login, when no new call can bring it any more.
	ended func(*login)

	mu       sync.Mutex
	byDigest map[[sha256.Size]byte]*login
	byUser   map[string][]*login // The oldest first.
}

func newLogins(ended func(*login)) *logins {
	return &logins{ended: ended, byDigest: map[[sha256.Size]byte]*login{}, byUser: map[string][]*login{}}
}

// add returns the token of a new login.
func (l *logins) add(user engine.User, expires time.Time) string {
	token := tokenPrefix + rand.Text()
	added := &login{digest: sha256.Sum256([]byte(token)), user: user, expires: expires}
	l.mu.Lock()
	added.timer = time.AfterFunc(time.Until(expires), func() { l.end(added) })
	own := append(l.byUser[user.Name], added)
	l.byDigest[added.digest], l.byUser[user.Name] = added, own
	oldest := own[0]
	l.mu.Unlock()
	if len(own) > maxLoginsPerUser {
		l.end(oldest)
	}
	return token
}

// find returns the login that a request brings, or nil if it has other credentials or none.
func (l *logins) find(r *http.Request) (*login, error) {
	token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !strings.HasPrefix(token, tokenPrefix) {
		return nil, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	found := l.byDigest[sha256.Sum256([]byte(token))]
	if found == nil || !time.Now().Before(found.expires) {
		return nil, errLoggedOut
	}
	return found, nil
}

func (l *logins) end(ending *login) {
	l.mu.Lock()
	known := l.byDigest[ending.digest] != nil
	delete(l.byDigest, ending.digest)
	name := ending.user.Name
	l.byUser[name] = slices.DeleteFunc(l.byUser[name], func(other *login) bool { return other == ending })
	if len(l.byUser[name]) == 0 {
		delete(l.byUser, name)
	}
	ending.timer.Stop()
	l.mu.Unlock()
	if known {
		l.ended(ending)
	}
}

// identify fills in who sent a request.
func (c *console) identify(in *call) (err error) {
	if in.login, err = c.logins.find(in.Request); err != nil {
		return err
	}
	if in.login != nil {
		in.user = in.login.user
		return nil
	}
	proven, err := c.Authenticate(in.Request)
	in.user, in.expires = proven.User, proven.Expires
	return err
}

// logIn trades credentials for a token, which lasts for TokenLifetime, or until they expire if that is sooner.
func (c *console) logIn(in call) (any, error) {
	if in.login != nil { // Its successor would outlive Log out.
		return nil, fault.Unidentified.Errorf("log in with a password or a JWT")
	}
	expires := time.Now().Add(c.TokenLifetime)
	if !in.expires.IsZero() && in.expires.Before(expires) {
		expires = in.expires
	}
	return map[string]string{"token": c.logins.add(in.user, expires)}, nil
}

// logOut answers once every session of the login has ended, with its statements and its transaction.
func (c *console) logOut(in call) (any, error) {
	if in.login != nil {
		c.logins.end(in.login)
	}
	return nil, nil
}

// checkLogin has nothing to do, since every call is refused once its login has ended.
func checkLogin(call) (any, error) { return nil, nil }
