package pgsync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"
)

// errBadText is for bytes that are no text in the database's encoding, or that Unicode has no character for.
var errBadText = errors.New("bytes that cannot be converted to UTF-8")

// charset converts a database's text to UTF-8. PostgreSQL could do that as it sends, but one bad byte would then end
// the stream of the whole group, again at each reconnection. So it sends the stored bytes, and only their table stops.
type charset struct {
	// name is the server_encoding.
	name string
	// lookUp asks PostgreSQL to convert one character, so that we need no conversion tables that could differ from its
	// own.
	lookUp func(character []byte) ([]byte, error)

	mu    sync.Mutex
	known map[string][]byte
}

// rawEncoding is the client_encoding under which PostgreSQL sends text as it is stored.
const rawEncoding = "SQL_ASCII"

// newCharset returns a converter that can be used until the context ends.
func (pg *server) newCharset(ctx context.Context, name string) *charset {
	return &charset{name: name, known: map[string][]byte{}, lookUp: func(character []byte) (converted []byte, err error) {
		err = pg.QueryRow(ctx, "SELECT convert($1, $2, 'UTF8')", character, name).Scan(&converted)
		if hasCode(err, invalidByteSequence) || hasCode(err, untranslatableCharacter) {
			return nil, errBadText
		} else if err != nil {
			return nil, fmt.Errorf("convert a character from %s: %w", name, err)
		}
		return converted, nil
	}}
}

// decode converts a value to UTF-8, and may return the same slice. SQL_ASCII does not define bytes above 127, so they
// are assumed to be UTF-8.
func (c *charset) decode(value []byte) ([]byte, error) {
	if c.name == "UTF8" || c.name == rawEncoding {
		if !utf8.Valid(value) {
			return nil, errBadText
		}
		return value, nil
	}
	if !slices.ContainsFunc(value, func(b byte) bool { return b >= utf8.RuneSelf }) {
		return value, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	decoded := make([]byte, 0, 2*len(value))
	for len(value) > 0 {
		if value[0] < utf8.RuneSelf { // Every server encoding extends ASCII.
			decoded = append(decoded, value[0])
			value = value[1:]
			continue
		}
		character := value[:min(c.width(value[0]), len(value))]
		converted, known := c.known[string(character)]
		if !known {
			var err error
			if converted, err = c.lookUp(character); err != nil {
				return nil, err
			}
			c.known[string(character)] = converted
		}
		decoded = append(decoded, converted...)
		value = value[len(character):]
	}
	return decoded, nil
}

// width returns the length of a character outside ASCII, given its first byte. Of the encodings that a database can
// have and that PostgreSQL converts to UTF-8, only those of the EUC family have characters of several bytes.
func (c *charset) width(first byte) int {
	const shift2, shift3 = 0x8e, 0x8f
	switch c.name {
	case "EUC_CN", "EUC_KR":
		return 2
	case "EUC_JP", "EUC_JIS_2004":
		if first == shift3 {
			return 3
		}
		return 2
	case "EUC_TW":
		if first == shift2 {
			return 4
		}
		return 2
	}
	return 1
}
