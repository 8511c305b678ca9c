package auth

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
)

// MinKeyBytes keeps a key from being guessed by whoever has something that it signed.
const MinKeyBytes = 20

// Key is the secret that the servers of a lake share.
type Key string

var encoding = base64.RawURLEncoding

func (k Key) mac(purpose string, parts ...string) []byte {
	mac := hmac.New(sha256.New, []byte(k))
	for _, part := range append([]string{purpose}, parts...) {
		digest := sha256.Sum256([]byte(part)) // Hashing each part keeps ("ab", "c") apart from ("a", "bc").
		mac.Write(digest[:])
	}
	return mac.Sum(nil)
}

// ID tells keys apart, and is no secret.
func (k Key) ID() string { return encoding.EncodeToString(k.mac("id")[:6]) }

// Password derives a password from the key, so that all servers with the key have the same one.
func (k Key) Password() string { return "p" + encoding.EncodeToString(k.mac("password")[:18]) }

func (k Key) cipher() cipher.AEAD {
	block, _ := aes.NewCipher(k.mac("seal")) // It fails only for a wrong key size.
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// Seal encrypts a secret. An empty secret stays empty.
func (k Key) Seal(secret string) string {
	if secret == "" {
		return ""
	}
	return encoding.EncodeToString(k.cipher().Seal(nil, nil, []byte(secret), nil))
}

// Unseal undoes Seal.
func (k Key) Unseal(sealed string) (string, error) {
	if sealed == "" {
		return "", nil
	}
	data, _ := encoding.DecodeString(sealed) // Bad base64 fails the decryption.
	secret, err := k.cipher().Open(nil, nil, data, nil)
	if err != nil {
		return "", errors.New("it was stored under another cluster_key")
	}
	return string(secret), nil
}
