package auth

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"runtime"
	"sync"

	"golang.org/x/crypto/bcrypt"

	"github.com/flightlake/flightlake/internal/base/fault"
)

const (
	// hashCost takes about a quarter of a second.
	hashCost         = 12
	maxPasswordBytes = 72
)

// Hash returns what to store of a password.
func Hash(password string) (string, error) {
	if password == "" || len(password) > maxPasswordBytes {
		return "", fault.Invalid.Errorf("a password must have from 1 to %d bytes", maxPasswordBytes)
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), hashCost)
	return string(hash), err
}

// passwords verifies a password with bcrypt once, and afterwards by a keyed digest that is kept only in memory.
type passwords struct {
	key []byte
	// decoy is checked for a name that has no hash, so that the time taken does not tell who exists.
	decoy string
	// cores limits concurrent bcrypt checks, so that password guessing cannot take every core.
	cores    chan struct{}
	accepted sync.Map
}

func newPasswords() *passwords {
	return &passwords{key: []byte(rand.Text()), cores: make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1))}
}

// learn keeps a hash as the decoy, and reports whether it is well formed.
func (p *passwords) learn(hash string) bool {
	p.decoy = hash
	_, err := bcrypt.Cost([]byte(hash))
	return err == nil
}

func (p *passwords) match(hash, password string) bool {
	mac := hmac.New(sha256.New, p.key)
	mac.Write([]byte(password))
	digest := mac.Sum(nil)
	if known, ok := p.accepted.Load(hash); ok && hmac.Equal(known.([]byte), digest) {
		return true
	}
	p.cores <- struct{}{}
	defer func() { <-p.cores }()
	if bcrypt.CompareHashAndPassword([]byte(cmp.Or(hash, p.decoy)), []byte(password)) != nil || hash == "" || len(password) > maxPasswordBytes {
		return false
	}
	p.accepted.Store(hash, digest)
	return true
}
