package auth

import (
	"encoding/json"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// grant lets a server act for a user who is not there.
type grant struct {
	User
	// Subject is a digest of what it is for.
	Subject string
	// ByToken says that the user has no account, and has the rights from a token.
	ByToken bool
}

func (a *Authenticator) digest(subject []string) string {
	return encoding.EncodeToString(a.Key.mac("grant", subject...))
}

// Grant returns a text with which any server that has the Key can act as a user, for one subject. It can be stored
// where others may read and write: it tells nothing, and is of no use for another subject.
func (a *Authenticator) Grant(user User, subject ...string) string {
	_, hasAccount := a.accounts[user.Name]
	text, _ := json.Marshal(grant{user, a.digest(subject), !hasAccount && !a.IsOpen()}) // It has only texts.
	return a.Key.Seal(string(text))
}

// Redeem returns the user of a Grant, with the rights that their account has now. One without an account, who came by a
// token, keeps those of that time.
func (a *Authenticator) Redeem(sealed string, subject ...string) (User, error) {
	var g grant
	text, err := a.Key.Unseal(sealed)
	if err != nil || json.Unmarshal([]byte(text), &g) != nil || g.Subject != a.digest(subject) {
		return User{}, fault.Denied.Errorf("it was not made in this schema by a server with this cluster_key")
	}
	switch account, known := a.accounts[g.Name]; {
	case g.ByToken || a.IsOpen():
		return g.User, nil
	case known:
		return account.User, nil
	}
	return User{}, fault.Denied.Errorf("its owner %s is not among the users", g.Name)
}
