package engine

import (
	"context"

	"github.com/flightlake/flightlake/internal/auth"
)

type (
	// Role is how much a user may do. Each includes those before it.
	Role = auth.Role
	// User has a Name, a Role and, unless Schemas is nil, only those schemas, each with the highest role that applies there.
	User = auth.User
	// Account is a User with the Hash of a password. One without a hash logs in by a JWT or a client certificate.
	Account = auth.Account
	// Issuer is an OpenID Connect provider whose JWTs are accepted.
	Issuer = auth.Issuer
	// Credentials are what a caller has shown.
	Credentials = auth.Credentials
	// Login is a User whose credentials were good, with the time at which they expire.
	Login = auth.Login
)

// The roles.
const (
	Reader = auth.Reader
	Writer = auth.Writer
	Admin  = auth.Admin
)

// HashPassword returns the Hash for an Account.
func HashPassword(password string) (string, error) { return auth.Hash(password) }

// Authenticate returns the user that credentials prove. After repeated failures it takes longer to answer.
func (e *Engine) Authenticate(ctx context.Context, credentials Credentials) (Login, error) {
	login, err := e.logins.Authenticate(ctx, credentials)
	if err != nil && credentials.Authorization != "" && ctx.Err() == nil {
		e.metrics.failedLogins.Inc()
		e.config.Logger.Warn("a login failed", "host", credentials.Host, "error", err)
	}
	return login, err
}

// Token returns a bearer token that Authenticate takes for a login until that expires, here and in every
// engine with the same ClusterKey and users.
func (e *Engine) Token(login Login) string { return e.logins.Pass(login) }

// IsOpen reports whether Authenticate lets every caller in.
func (e *Engine) IsOpen() bool { return e.logins.IsOpen() }
