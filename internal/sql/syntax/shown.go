package syntax

import (
	"regexp"
	"strings"

	"github.com/flightlake/flightlake/internal/duckdb"
)

const maxShownBytes = 4096

// Hidden stands for a secret in a statement's Shown text.
const Hidden = "'…'"

var (
	secretName = regexp.MustCompile(`(?i)passw|secret|token|credential|conninfo|key_value|access.key`)
	secretText = regexp.MustCompile(`(?i)passw\w*\s*=|://[^/@\s]*:[^/@\s]*@`)
)

// MayHoldSecret reports whether any text looks as if it did.
func MayHoldSecret(text string) bool {
	return secretText.MatchString(text) || secretName.MatchString(text)
}

// shown returns the start of the text, less each string that follows a secret's name or holds a password.
func (p *parser) shown() string {
	var out strings.Builder
	done := p.tokens[0].Start
	for i, token := range p.tokens {
		// After a slip in its quotes, a password can be in any token.
		if i > 5 && is(p.tokens[i-1], ",") && p.at("CALL sync .") && strings.HasSuffix(strings.ToLower(p.tokens[3].Text), "_group") {
			return out.String() + " " + Hidden + ")"
		}
		text := token.Text
		if token.Kind == duckdb.String || text[0] == '"' {
			named := i > 1 && is(p.tokens[i-1], "=", "=>", ":=", ":") && secretName.MatchString(p.tokens[i-2].Text)
			if named || secretText.MatchString(text[:min(len(text), maxShownBytes)]) {
				text = Hidden
			}
		}
		out.WriteString(p.sql[done:token.Start])
		out.WriteString(text)
		if out.Len() > maxShownBytes {
			return strings.ToValidUTF8(out.String()[:maxShownBytes], "") + "…"
		}
		done = token.End()
	}
	return out.String()
}
