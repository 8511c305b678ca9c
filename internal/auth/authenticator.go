package auth

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"strings"
	"time"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// Account is a user that a server knows.
type Account struct {
	User
	// Hash is the bcrypt hash of the password. Without one, the user logs in by a JWT or a client certificate.
	Hash string
	// Stamp is a secret that changes with the password, and so revokes the user's tokens. It defaults to Hash, and is
	// needed only where servers have different hashes of one password.
	Stamp string
}

// Credentials are what a caller has shown.
type Credentials struct {
	// Authorization is the value of that header: Basic with a password, or Bearer with a JWT or a server's token.
	Authorization string
	// CertificateName is the common name of a client certificate that has been verified.
	CertificateName string
	// Host is the caller's address. Failed logins are counted by it.
	Host string
}

// Login is an authenticated user.
type Login struct {
	User
	// Expires is when the credentials expire, or zero if they do not.
	Expires time.Time
}

// Authenticator checks credentials. It is safe for concurrent use.
type Authenticator struct {
	// Key signs passes. It must be set before the first use.
	Key Key

	accounts  map[string]Account
	passwords *passwords
	throttle  *throttle
	tokens    *tokens
}

// New returns an authenticator. With no accounts and no issuer, it treats every caller as the Owner.
func New(accounts []Account, issuer *Issuer) (_ *Authenticator, err error) {
	a := &Authenticator{accounts: map[string]Account{}, passwords: newPasswords(), throttle: newThrottle()}
	for _, account := range accounts {
		_, repeated := a.accounts[account.Name]
		switch {
		case account.Name == "" || strings.Contains(account.Name, ":") && account.Hash != "":
			return nil, fault.Invalid.Errorf("users: %q is no name: it is empty, or has a colon", account.Name)
		case repeated:
			return nil, fault.Invalid.Errorf("users: %s is there twice", account.Name)
		case account.Role < Reader || account.Role > Admin:
			return nil, fault.Invalid.Errorf("users: %s needs a role: reader, writer or admin", account.Name)
		case account.Hash != "" && !a.passwords.learn(account.Hash):
			return nil, fault.Invalid.Errorf("users: the hash of %s is not one of bcrypt; make it with flightlake passwd", account.Name)
		}
		a.accounts[account.Name] = account
	}
	if issuer != nil {
		a.tokens, err = newTokens(*issuer)
	}
	return a, err
}

// IsOpen reports whether every caller is let in.
func (a *Authenticator) IsOpen() bool { return len(a.accounts) == 0 && a.tokens == nil }

// Authenticate returns the user that credentials prove. Its errors never repeat them.
func (a *Authenticator) Authenticate(ctx context.Context, given Credentials) (Login, error) {
	if a.IsOpen() {
		return Login{User: Owner}, nil
	}
	scheme, secret, _ := strings.Cut(given.Authorization, " ")
	if strings.EqualFold(scheme, "bearer") {
		return a.byToken(ctx, secret)
	}
	var name, password string
	if strings.EqualFold(scheme, "basic") {
		// Some clients pad their base64, and some do not. What does not decode is no password.
		plain, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(secret, "="))
		name, password, _ = strings.Cut(string(plain), ":")
	}
	if password != "" {
		account := a.accounts[name]
		if err := a.throttle.try(ctx, given.Host, name, func() bool { return a.passwords.match(account.Hash, password) }); err != nil {
			return Login{}, err
		}
		return Login{User: account.User}, nil
	}
	if account, known := a.accounts[given.CertificateName]; known && account.Hash == "" {
		return Login{User: account.User}, nil
	}
	return Login{}, fault.Unidentified.Errorf("this server needs a user name and a password, or a token")
}

func (a *Authenticator) byToken(ctx context.Context, token string) (Login, error) {
	if strings.HasPrefix(token, PassPrefix) {
		return a.byPass(token)
	}
	if a.tokens == nil {
		return Login{}, fault.Unidentified.Errorf("the token is not one of this server's, which has no jwt_issuer; log in with a password")
	}
	login, err := a.tokens.verify(ctx, token)
	switch account, known := a.accounts[login.Name]; {
	case err != nil:
		return Login{}, err
	case account.Hash != "": // Some issuers let people choose their names, so a JWT must not open an account that has a password.
		return Login{}, fault.Unidentified.Errorf("user %s has a password, and cannot log in by a token", login.Name)
	case known:
		login.User = account.User
	case login.Role < Reader:
		return Login{}, fault.Denied.Errorf("the token is good, but %s is not among the users, and it names no role", login.Name)
	}
	return login, nil
}

// CertificateName returns the common name of a connection's client certificate, if that was verified.
func CertificateName(state *tls.ConnectionState) string {
	if state == nil || len(state.VerifiedChains) == 0 {
		return ""
	}
	return state.VerifiedChains[0][0].Subject.CommonName
}
