package httpsrv

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/service/restcatalog"
)

const (
	// maxTokenLifetime is short, since these tokens cannot be revoked and Iceberg's clients renew them unasked.
	maxTokenLifetime = time.Hour
	maxFormBytes     = 64 << 10
)

// logins checks callers, and gives tokens to Iceberg's clients, which trade a password for one by OAuth 2.
type logins struct{ Config }

func (l logins) authenticate(r *http.Request, authorization string) (engine.Login, error) {
	if err := l.checkCertificate(r); err != nil {
		return engine.Login{}, err
	}
	host, _, _ := net.SplitHostPort(r.RemoteAddr) // Callers with no host count as one.
	return l.Engine.Authenticate(r.Context(), engine.Credentials{Authorization: authorization, CertificateName: auth.CertificateName(r.TLS), Host: host})
}

func (l logins) require(next func(http.ResponseWriter, *http.Request, engine.User)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		login, err := l.authenticate(r, r.Header.Get("Authorization"))
		if err == nil {
			next(w, r, login.User)
			return
		}
		if errors.Is(err, engine.ErrUnauthenticated) {
			w.Header().Set("WWW-Authenticate", `Basic realm="flightlake"`)
		}
		restcatalog.Fail(w, err)
	})
}

// issueToken takes only a password. A token that could be traded for the next would never expire, and
// Java's client, which tries that, falls back on its password.
func (l logins) issueToken(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	name, password, inHeader := r.BasicAuth()
	if !inHeader {
		name, password = r.PostFormValue("client_id"), r.PostFormValue("client_secret")
	}
	login, err := l.authenticate(r, "Basic "+base64.StdEncoding.EncodeToString([]byte(name+":"+password)))
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	var reply map[string]any
	if err != nil {
		w.WriteHeader(http.StatusUnauthorized)
		reply = map[string]any{"error": "invalid_client", "error_description": err.Error()}
	} else {
		lifetime := min(l.TokenLifetime, maxTokenLifetime)
		login.Expires = time.Now().Add(lifetime)
		reply = map[string]any{
			"access_token": l.Engine.Token(login), "token_type": "bearer", "expires_in": int64(lifetime.Seconds()),
			"issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
		}
	}
	_ = json.NewEncoder(w).Encode(reply) // The client has left.
}
