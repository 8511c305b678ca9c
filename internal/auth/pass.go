package auth

import (
	"cmp"
	"crypto/hmac"
	"encoding/json"
	"strings"
	"time"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// PassPrefix starts a pass: a bearer token that stands for a login on every server with the same key and users.
const PassPrefix = "flightlake.v1."

type passClaims struct {
	// User has the name, and the rights if the user has no account. Otherwise the account's rights apply.
	User      User  `json:"user"`
	ExpiresMs int64 `json:"expires_ms"`
}

// Pass returns a signed token for a login, which must have an expiry.
func (a *Authenticator) Pass(login Login) string {
	data, _ := json.Marshal(passClaims{login.User, login.Expires.UnixMilli()}) // Encoding strings and numbers cannot fail.
	claims := encoding.EncodeToString(data)
	return PassPrefix + claims + "." + a.sign(claims, login.Name)
}

// sign signs the claims together with the user's way of logging in, so that changing the password or removing the user
// revokes the pass.
func (a *Authenticator) sign(claims, name string) string {
	kind, basis := "stranger", ""
	if account, known := a.accounts[name]; known {
		kind, basis = "account", cmp.Or(account.Stamp, account.Hash)
	} else if a.tokens != nil {
		kind, basis = "issuer", a.tokens.issuer.URL
	} else if a.IsOpen() {
		kind = "open"
	}
	return encoding.EncodeToString(a.Key.mac("pass", claims, kind, basis))
}

func (a *Authenticator) byPass(pass string) (Login, error) {
	var claims passClaims
	text, signature, _ := strings.Cut(strings.TrimPrefix(pass, PassPrefix), ".")
	data, _ := encoding.DecodeString(text) // Bad base64 fails as JSON.
	if json.Unmarshal(data, &claims) != nil || !hmac.Equal([]byte(signature), []byte(a.sign(text, claims.User.Name))) {
		return Login{}, fault.Unidentified.Errorf("the token is from a server with another cluster_key, or its user or password has changed; log in again")
	}
	login := Login{claims.User, time.UnixMilli(claims.ExpiresMs)}
	if !time.Now().Before(login.Expires) {
		return Login{}, fault.Unidentified.Errorf("the token has expired; log in again")
	}
	if account, known := a.accounts[login.Name]; known {
		login.User = account.User
	}
	return login, nil
}
