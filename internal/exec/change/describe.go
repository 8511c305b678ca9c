package change

import (
	"fmt"
	"strings"

	"github.com/flightlake/flightlake/internal/exec/keys"
	"github.com/flightlake/flightlake/scanplan"
)

// Describe says, for EXPLAIN, what is known of a change set before its queries run.
func (s Set) Describe() string {
	if s.Table == nil {
		return "nothing to do"
	}
	lines := []string{"table: " + s.Table.Ident.String()}
	count := func(what string, files []scanplan.File) {
		lines = append(lines, fmt.Sprintf("files %s: %d, with %d bytes", what, len(files), (&scanplan.Plan{Files: files}).Bytes()))
	}
	if s.Fresh {
		lines = append(lines, "all rows are replaced")
	}
	if s.Target != nil {
		count("searched for rows to change", s.Target.Files)
		count("dropped unread", s.Whole)
	}
	if key := keys.PrimaryOf(s.Table); key.Enforced {
		lines = append(lines, "primary key: "+strings.Join(key.Names(), ", "))
	}
	return strings.Join(lines, "\n")
}
