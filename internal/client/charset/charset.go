// Package charset turns the bytes of users' files into UTF-8, for load, flows and the shell.
//
// The encoding is chosen by golang.org/x/net/html/charset, once for a file: a byte-order mark, else the name that the user
// gave, else UTF-8 or Windows-1252. The library looks at only a few bytes, and those two encodings agree on ASCII. So
// ASCII passes as it is, and the library is asked at the first other character, however late that comes.
package charset

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	htmlcharset "golang.org/x/net/html/charset"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// Reader yields UTF-8. It passes on the bad bytes of a damaged UTF-8 file, so callers check what they read with FirstBad.
type Reader struct {
	from *bufio.Reader
	name string
	// decoded is nil until the encoding is chosen.
	decoded io.Reader
	assumed atomic.Bool
}

const (
	bufferBytes = 64 << 10
	// sampleBytes is as much as the library looks at.
	sampleBytes = 1024
)

// NewReader reads in the named encoding, unless a byte-order mark says otherwise. The name may be "".
func NewReader(from io.Reader, name string) (*Reader, error) {
	if known, _ := htmlcharset.Lookup(name); known == nil && name != "" {
		return nil, fault.Invalid.Errorf("%q is not a known encoding, such as utf-8, utf-16le or windows-1252", name)
	}
	return &Reader{from: bufio.NewReaderSize(from, bufferBytes), name: strings.TrimSpace(name)}, nil
}

func (r *Reader) Read(into []byte) (int, error) {
	if r.decoded != nil {
		return r.decoded.Read(into)
	}
	ahead, err := r.from.Peek(max(r.from.Buffered(), sampleBytes))
	if len(ahead) == 0 || err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if r.name == "" && ahead[0] < utf8.RuneSelf {
		return r.from.Read(into[:asciiLength(ahead[:min(len(ahead), len(into))])])
	}
	// The sample ends before the next ASCII, in which the library would obey an HTML <meta> tag.
	// It then gets a line end, since the library takes a last character for one that may be cut off.
	if end := bytes.IndexFunc(ahead, func(c rune) bool { return c < utf8.RuneSelf }); end >= 0 {
		ahead = ahead[:end]
	}
	chosen, name, certain := htmlcharset.DetermineEncoding(append(bytes.Clone(ahead), '\n'), "text/plain; charset="+r.name)
	if name == "utf-8" { // Its decoder would hide bad bytes.
		chosen = encoding.Nop
	}
	r.assumed.Store(name != "utf-8" && !certain)
	r.decoded = transform.NewReader(r.from, unicode.BOMOverride(chosen.NewDecoder()))
	return r.decoded.Read(into)
}

func asciiLength(text []byte) (length int) {
	for ; len(text)-length >= 32; length += 32 {
		part, word := text[length:length+32], binary.LittleEndian.Uint64
		if (word(part)|word(part[8:])|word(part[16:])|word(part[24:]))&0x8080808080808080 != 0 {
			break
		}
	}
	for length < len(text) && text[length] < utf8.RuneSelf {
		length++
	}
	return length
}

// Assumed reports whether the text so far was not UTF-8, and so was taken for Windows-1252. Any goroutine may ask.
func (r *Reader) Assumed() bool { return r.assumed.Load() }

// firstGarbled returns where a text that was read as Windows-1252 had UTF-8, or -1.
// Two or three bytes may be UTF-8 by chance, as ß“ is, so of those only the usual accents and punctuation count.
func firstGarbled(text []byte) int {
	var run []byte
	var end int
	for start := asciiLength(text); start < len(text); start = end + asciiLength(text[end:]) {
		for run, end = run[:0], start; end < len(text) && text[end] >= utf8.RuneSelf; {
			c, size := utf8.DecodeRune(text[end:])
			original, known := charmap.Windows1252.EncodeRune(c)
			if !known {
				original = 0x81 // The five bytes without a character all continue one in UTF-8.
			}
			run, end = append(run, original), end+size
		}
		if c, _ := utf8.DecodeRune(run); utf8.Valid(run) && (len(run) > 3 || 'á' <= c && c <= 'ü' && c != 'û' || bytes.HasPrefix(run, []byte("\xe2\x80"))) {
			return start
		}
	}
	return -1
}

// FirstBad returns where a part of what was read is not in the file's encoding, or -1. Any goroutine may ask.
func (r *Reader) FirstBad(text string) int {
	if r.Assumed() {
		return firstGarbled([]byte(text))
	}
	if utf8.ValidString(text) {
		return -1
	}
	for at, c := range text {
		if c == utf8.RuneError && !strings.HasPrefix(text[at:], "\uFFFD") {
			return at
		}
	}
	return -1
}

// Decode returns the text of a whole file, with a note for the user if its encoding had to be assumed.
func Decode(name string, content []byte) (text string, notes []string, err error) {
	r, err := NewReader(bytes.NewReader(content), "")
	if err == nil {
		content, err = io.ReadAll(r)
	}
	if err != nil {
		return "", nil, err
	}
	text = string(content)
	if bad := r.FirstBad(text); bad >= 0 {
		return "", nil, fault.Invalid.Errorf("%s, line %d: the text is partly UTF-8 and partly not; save it as UTF-8", name, 1+strings.Count(text[:bad], "\n"))
	}
	if r.Assumed() {
		notes = []string{fmt.Sprintf("%s is not UTF-8, and is read as Windows-1252", name)}
	}
	return text, notes, nil
}
