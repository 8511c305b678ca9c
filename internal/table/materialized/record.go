// Package materialized is what the table of a materialized view records in its properties: the query, and the versions
// of its sources that the rows reflect. A refresh changes the rows and the record in one commit.
package materialized

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/table/commit"
)

// The properties. The first two hold JSON.
const (
	DefinitionProperty = formatPrefix + "definition"
	StateProperty      = formatPrefix + "state"
	LagProperty        = "target_lag"

	formatPrefix = catalog.MaterializedPrefix + "v1."
)

// Definition is what CREATE MATERIALIZED VIEW has stated.
type Definition struct {
	SQL string `json:"sql"`
	// Schema, SearchPath and TimeZone are those of the session that made the view, and SourceColumns is as a plain view has it.
	Schema        string   `json:"default-schema"`
	SearchPath    []string `json:"search-path,omitempty"`
	TimeZone      string   `json:"time-zone"`
	SourceColumns string   `json:"source-columns"`
	// Columns and Types are the query's, as DuckDB spells them.
	Columns []string `json:"columns"`
	Types   []string `json:"types"`
	// Views has a digest of each plain view and macro that the query used then.
	Views []string `json:"views,omitempty"`
	// Owner is the user who made it. Grant lets a server act as that user, for this definition alone.
	Owner string `json:"owner"`
	Grant string `json:"grant,omitempty"`
}

// State is what the last refresh has left.
type State struct {
	Sources []Source `json:"sources"`
	// Varies, unless empty, says why the query's result can change with no commit to those.
	Varies string `json:"varies,omitempty"`
	// Snapshot is the view's own last change. Any other means that something besides a refresh has written to it.
	Snapshot int64 `json:"snapshot-id"`
	// RefreshedAt is in milliseconds, and Reason says why a refresh was not incremental.
	RefreshedAt int64  `json:"refreshed-at-ms"`
	Kind        string `json:"refresh"`
	Reason      string `json:"reason,omitempty"`
}

// Uncommitted is the Snapshot of a Source that its transaction had changed. A commit replays such changes on what
// others have committed since, so no snapshot is sure to have the rows that were read.
const Uncommitted = -1

// Source is the version of a table or a view that a materialized view reflects.
type Source struct {
	Schema string    `json:"schema"`
	Name   string    `json:"name"`
	UUID   uuid.UUID `json:"uuid"`
	// Definition is the id of a table's schema, or of a view's version, or the hash of a macro's text.
	Definition int64 `json:"definition-id"`
	// Snapshot is zero for a view, and for a table without one.
	Snapshot int64 `json:"snapshot-id"`
	// Indirect says that only other materialized views read it, of which this one reads the results.
	Indirect bool `json:"indirect,omitempty"`
}

// SourceOf returns the version of a table or a view.
func SourceOf(t *catalog.Table) Source {
	s := Source{Schema: t.Ident.Schema, Name: t.Ident.Name, UUID: t.UUID()}
	switch {
	case t.View != nil:
		s.Definition = t.View.CurrentVersionID()
	case catalog.IsMacro(t.Ident.Name) && t.Head() == nil:
		hash := sha256.Sum256([]byte(t.Properties()[catalog.MacroProperty]))
		s.Definition = int64(binary.BigEndian.Uint64(hash[:]) >> 1)
	default:
		s.Definition, s.Snapshot = int64(t.Schema.ID), t.HeadID()
	}
	return s
}

// Ident returns the source's name.
func (s Source) Ident() catalog.Ident { return catalog.Ident{Schema: s.Schema, Name: s.Name} }

// Label returns the source's name as users know it.
func (s Source) Label() string {
	if catalog.IsMacro(s.Name) {
		return s.Ident().Describe()
	}
	return s.Ident().String()
}

// View is a version of a materialized view.
type View struct {
	*catalog.Table
	Definition
	State
	// TargetLag is zero if only REFRESH refreshes it.
	TargetLag time.Duration
}

// Read returns the record of a table that is a materialized view.
func Read(t *catalog.Table) (*View, error) {
	if err := commit.CheckFormat(t, formatPrefix); err != nil {
		return nil, err
	}
	v, properties := &View{Table: t}, t.Properties()
	for property, into := range map[string]any{DefinitionProperty: &v.Definition, StateProperty: &v.State} {
		if json.Unmarshal([]byte(properties[property]), into) != nil {
			return nil, fault.Invalid.Errorf("materialized view %s: its property %s cannot be read; replace the view", t.Ident, property)
		}
	}
	v.TargetLag, _ = TargetLag(properties) // Only another engine can have stored a bad one.
	return v, nil
}

// Encode returns a Definition or a State as the value of its property.
func Encode[Record Definition | State](record Record) string {
	text, _ := json.Marshal(record) // It has only texts and numbers.
	return string(text)
}

const (
	minTargetLag = time.Second
	maxTargetLag = 366 * 24 * time.Hour
)

var (
	lagForm  = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(?:(s)(?:ec(?:ond)?s?)?|(m)(?:in(?:ute)?s?)?|(h)(?:ours?)?|(d)(?:ays?)?)$`)
	lagUnits = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}
)

// Canonical returns a property's name as this package spells it. Other databases have TARGET_LAG.
func Canonical(property string) string {
	if strings.EqualFold(strings.ReplaceAll(property, "-", "_"), LagProperty) {
		return LagProperty
	}
	return property
}

// WithCanonicalNames returns a copy of some properties under their Canonical names.
func WithCanonicalNames(properties map[string]string) map[string]string {
	renamed := map[string]string{}
	for name, value := range properties {
		renamed[Canonical(name)] = value
	}
	return renamed
}

// TargetLag returns how far some properties let a view fall behind, or zero if they do not say.
func TargetLag(properties map[string]string) (time.Duration, error) {
	text, stated := properties[LagProperty]
	if !stated {
		return 0, nil
	}
	if parts := lagForm.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text))); parts != nil {
		count, _ := strconv.ParseFloat(parts[1], 64) // The form has only digits.
		if lag := count * float64(lagUnits[strings.Join(parts[2:], "")]); float64(minTargetLag) <= lag && lag <= float64(maxTargetLag) {
			return time.Duration(lag), nil
		}
	}
	return 0, fault.Invalid.Errorf("%s: %q is not a time from 1 second to 366 days, such as '30 seconds', '5 minutes' or '1 hour'", LagProperty, text)
}
