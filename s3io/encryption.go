package s3io

import (
	"crypto/md5"
	"encoding/base64"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// encryption has the headers for server-side encryption. Those of a customer's key go with reads too.
type encryption struct {
	kind                              string
	kmsKey                            *string
	algorithm, customerKey, keyDigest *string
}

func newEncryption(properties map[string]string) (e encryption, err error) {
	key := properties["s3.sse.key"]
	switch kind := strings.ToLower(properties["s3.sse.type"]); kind {
	case "", "none":
	case "s3":
		e.kind = "AES256"
	case "kms", "dsse-kms":
		e.kind = map[string]string{"kms": "aws:kms", "dsse-kms": "aws:kms:dsse"}[kind]
		if key != "" {
			e.kmsKey = &key
		}
	case "custom":
		raw, err := base64.StdEncoding.DecodeString(key)
		if err != nil || len(raw) != 32 {
			return e, fault.Invalid.Errorf("with s3.sse.type = custom, s3.sse.key must be 32 bytes in base64")
		}
		digest := md5.Sum(raw)
		e.algorithm, e.customerKey, e.keyDigest = new("AES256"), &key, new(base64.StdEncoding.EncodeToString(digest[:]))
	default:
		return e, fault.Invalid.Errorf("s3.sse.type: %q is not none, s3, kms, dsse-kms or custom", kind)
	}
	return e, nil
}
