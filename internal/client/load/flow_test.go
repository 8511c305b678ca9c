package load

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAdviceNamesKeysAndKeepsValues(t *testing.T) {
	for advice, want := range map[string]string{
		`--type zip=VARCHAR keeps them`:                                 `types: {zip: VARCHAR} keeps them`,
		`say which with --no-header (or see --skip)`:                    `say which with header: false (or see skip:)`,
		`write a quote as "", or add --no-quotes, or for \" add --trim`: `write a quote as "", or add no_quotes:, or for \" add trim:`,
		`values such as " rm --dry-run \" --x"; --trim drops them`:      `values such as " rm --dry-run \" --x"; trim: drops them`,
	} {
		require.Equal(t, want, asKeys(advice))
	}
}
