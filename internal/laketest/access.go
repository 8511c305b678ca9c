package laketest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/flightlake/flightlake/engine"
)

// Account returns one whose hash is quick to check.
func Account(t testing.TB, name, password string, role engine.Role) engine.Account {
	t.Helper()
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	require.NoError(t, err)
	return engine.Account{User: engine.User{Name: name, Role: role}, Hash: string(hash)}
}

func newKey(t testing.TB) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	return key
}

// Certificates writes ca.pem into a directory, and for each name NAME.pem and NAME.key, which serve a client or a server on loopback.
func Certificates(t testing.TB, dir string, names ...string) {
	t.Helper()
	write := func(file, kind string, data []byte, err error) {
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}), 0o600))
	}
	var authority *x509.Certificate
	var authorityKey *ecdsa.PrivateKey
	for _, name := range append([]string{"ca"}, names...) {
		key, template := newKey(t), &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
			IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, BasicConstraintsValid: true, IsCA: authority == nil,
		}
		if authority == nil {
			authority, authorityKey = template, key
		}
		data, err := x509.CreateCertificate(rand.Reader, template, authority, &key.PublicKey, authorityKey)
		write(name+".pem", "CERTIFICATE", data, err)
		data, err = x509.MarshalPKCS8PrivateKey(key)
		write(name+".key", "PRIVATE KEY", data, err)
	}
}

// Issuer starts a mock OpenID Connect provider. It returns the address, and a function that signs claims.
func Issuer(t testing.TB) (url string, sign func(claims map[string]any) string) {
	t.Helper()
	key := newKey(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		// One document serves for discovery and for the keys.
		_ = json.NewEncoder(w).Encode(map[string]any{
			"issuer": url, "jwks_uri": url + "/keys", "id_token_signing_alg_values_supported": []string{"ES256"},
			"keys": []jose.JSONWebKey{{Key: &key.PublicKey}},
		})
	}))
	t.Cleanup(server.Close)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, nil)
	require.NoError(t, err)
	url = server.URL
	return url, func(claims map[string]any) string {
		token, err := jwt.Signed(signer).Claims(map[string]any{"iss": url, "aud": "lake", "exp": time.Now().Add(time.Hour).Unix()}).Claims(claims).Serialize()
		require.NoError(t, err)
		return token
	}
}
