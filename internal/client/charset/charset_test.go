package charset_test

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/flightlake/flightlake/internal/client/charset"
)

func TestTextComesBackWhereverItsFirstAccentIs(t *testing.T) {
	encodings := []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM, charmap.Windows1252, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	}
	for _, saved := range encodings {
		for _, before := range []int{0, 1, 31, 32, 1023, 1024, 4095, 4096, 100_000} {
			for _, end := range []string{"é", "€5 „Fuß“\n", "SÃO", "«\u00a0café\u00a0» „Fuß“", `é <meta charset="koi8-r"> ü`, strings.Repeat("€", 2000)} {
				want := strings.Repeat("x", before) + end
				content, err := saved.NewEncoder().String(want)
				require.NoError(t, err)
				got, notes, err := charset.Decode("f", []byte(content))
				require.NoError(t, err)
				require.Equal(t, want, got, saved)
				require.Equal(t, saved == charmap.Windows1252, notes != nil)

				r, err := charset.NewReader(iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(content))), "")
				require.NoError(t, err)
				streamed, err := io.ReadAll(r)
				require.NoError(t, err)
				require.Equal(t, want, string(streamed), saved)
			}
		}
	}
}

func TestAMarkComesBeforeANamedEncoding(t *testing.T) {
	for _, c := range [][3]string{{"windows-1250", "a\xe8", "ač"}, {"utf-16le", "a\x00", "a"}, {"latin1", "\ufeffé", "é"}, {"utf-8", "\xff\xfea\x00", "a"}} {
		r, err := charset.NewReader(strings.NewReader(c[1]), c[0])
		require.NoError(t, err)
		got, err := io.ReadAll(r)
		require.NoError(t, err)
		require.Equal(t, c[2], string(got))
		require.False(t, r.Assumed())
	}
	_, err := charset.NewReader(strings.NewReader("a"), "klingon")
	require.ErrorContains(t, err, "not a known encoding")
}

func TestMixedEncodingsAreRefused(t *testing.T) {
	for _, content := range []string{"é\n\xe9", "\xe9\né", "\ufeffa\n\xe9", "\xa35\nПривет", "\xa35\n東京", "\xa35\nit”s"} {
		_, _, err := charset.Decode("f", []byte(content))
		require.ErrorContains(t, err, "f, line 2")
	}
}
