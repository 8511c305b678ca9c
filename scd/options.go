package scd

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/sql/mergerule"
)

// Mode says how much of the truth a source is.
type Mode string

const (
	// Changes touches only the keys in the source.
	Changes Mode = "changes"
	// Snapshot takes the source as all there is within the filter, so absent keys are deleted.
	Snapshot Mode = "snapshot"
)

// Type says what a table keeps of earlier values.
type Type string

const (
	// SCD1 overwrites them.
	SCD1 Type = "scd1"
	// SCD2 closes a key's open version and adds a new one, each valid over [start, end).
	SCD2 Type = "scd2"
	// History only appends, marking each row I, U or D in ChangeTypeColumn.
	History Type = "history"
)

// ChangeTypeColumn is the default operation column of a source, and a column of every History table.
const ChangeTypeColumn = mergerule.ChangeTypeColumn

// Options are the settings of a merge, the same in SQL, in an ingest's options and headers, and in
// Go. Each field's tag is its name in the other three, and the zero value is its default. Values
// of columns are given as text, which is cast to the column's type.
type Options struct {
	// Apply is empty for a plain ingest, which takes only the last group of options.
	Apply Mode `option:"apply"`
	// As is SCD1 if empty.
	As Type `option:"as"`
	// Where is an SQL condition that limits the target, and that source rows must meet.
	Where string `option:"where"`

	// Keys identify a row. NULL keys match each other.
	Keys []string `option:"keys"`
	// FilterColumns limit the target to the source's distinct values of these keys.
	FilterColumns []string `option:"filter_columns"`
	// Columns are those to take from the source. Others keep their stored values.
	Columns []string `option:"columns"`
	// OperationColumn says whether a source row upserts or deletes.
	OperationColumn string `option:"operation_column"`
	// DeleteValue is the one operation that deletes; any other then upserts.
	DeleteValue *string `option:"delete_value"`
	// SequenceColumn picks the latest among a key's source rows, and skips rows older than those of earlier batches.
	SequenceColumn string `option:"sequence_column"`
	// InOrder promises that no batch has a change older than those of earlier batches. The merge then uses no ledger.
	InOrder bool `option:"in_order"`

	// TrackedColumns are the only ones in which a difference is a change.
	TrackedColumns []string `option:"tracked_columns"`
	// IgnoredColumns are not tracked, and either side may lack them.
	IgnoredColumns []string `option:"ignored_columns"`
	// UpdateUntracked makes SCD2 store a difference in untracked columns in the open version.
	UpdateUntracked bool `option:"update_untracked"`
	// MaxDelta is the greatest difference, by column, that is no change.
	MaxDelta map[string]float64 `option:"max_delta"`
	// NullReplacement is what NULL compares as, by column.
	NullReplacement map[string]string `option:"null_replacement"`

	// EffectiveAt is the instant of the whole batch, by default now.
	EffectiveAt string `option:"effective_at"`
	// EffectiveColumn gives each source row its own instant.
	EffectiveColumn string `option:"effective_column"`
	// StartColumn and EndColumn are by default effective_start and effective_end.
	StartColumn string `option:"start_column"`
	EndColumn   string `option:"end_column"`
	// OpenEnd is the end of an open version, by default NULL.
	OpenEnd string `option:"open_end"`
	// CurrentColumn holds the first of CurrentValues while a version is open, then the second.
	CurrentColumn string   `option:"current_column"`
	CurrentValues []string `option:"current_values"`
	// SurrogateColumn gives each new version a new, larger integer.
	SurrogateColumn string `option:"surrogate_column"`
	// BeforeImage makes History also append the old values of an update, marked B.
	BeforeImage bool `option:"before_image"`

	// OnOutsideFilter is "error" or "skip".
	OnOutsideFilter string `option:"on_outside_filter"`
	// OnEmptySource is "error", "skip" or "apply". It guards Snapshot.
	OnEmptySource string `option:"on_empty_source"`
	// MaxDeleteFraction is the greatest share of the live rows in the filter that may be deleted.
	MaxDeleteFraction *float64 `option:"max_delete_fraction"`
	// Create makes the target, with its history columns, if it does not exist.
	Create bool `option:"create"`

	// EvolveSchema adds the source's new columns to the table, and widens its types.
	EvolveSchema bool `option:"evolve_schema"`
	// IsolationLevel is "serializable" or "snapshot".
	IsolationLevel string `option:"isolation_level"`
	// SkipDataSorting ignores the table's sort order.
	SkipDataSorting bool `option:"skip_data_sorting"`
	// SnapshotProperties go into the snapshot's summary.
	SnapshotProperties map[string]string `option:"snapshot_properties"`
	// IdempotencyKey makes a write do nothing if one with the same key has been committed.
	IdempotencyKey string `option:"idempotency_key"`
	// DryRun checks and counts, and changes nothing.
	DryRun bool `option:"dry_run"`
	// PartitionedBy and SortedBy are what CREATE TABLE has in those clauses. They lay out a table that
	// the write creates, and must be true of one that exists.
	PartitionedBy string `option:"partitioned_by"`
	SortedBy      string `option:"sorted_by"`
}

var (
	choices = map[string][]string{
		"apply":             {string(Changes), string(Snapshot)},
		"as":                {string(SCD1), string(SCD2), string(History)},
		"on_outside_filter": {"error", "skip"},
		"on_empty_source":   {"error", "skip", "apply"},
		"isolation_level":   {"serializable", "snapshot"},
	}

	plainOptions = []string{"evolve_schema", "isolation_level", "skip_data_sorting", "snapshot_properties", "idempotency_key", "dry_run", "partitioned_by", "sorted_by"}

	// onlyFor are the options that some types of merge could only ignore.
	onlyFor = map[string][]Type{
		"effective_at": {SCD2, History}, "effective_column": {SCD2, History}, "start_column": {SCD2, History},
		"end_column": {SCD2}, "open_end": {SCD2}, "current_column": {SCD2}, "current_values": {SCD2},
		"update_untracked": {SCD2}, "before_image": {History},
	}
)

// byName returns the fields by their options' names.
func (o *Options) byName() map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for field, value := range reflect.ValueOf(o).Elem().Fields() {
		fields[field.Tag.Get("option")] = value
	}
	return fields
}

// Set sets an option from text. A list is comma-separated or a JSON array, and a map is a JSON object.
func (o *Options) Set(name, text string) error {
	fields := o.byName()
	field, ok := fields[name]
	if !ok {
		return fault.Invalid.Errorf("unknown option %s%s", name, fault.Suggest(name, slices.Sorted(maps.Keys(fields))))
	}
	if choices[name] != nil {
		text = strings.ToLower(text)
	}
	if expected := parse(field, text); expected != "" {
		return fault.Invalid.Errorf("option %s: %q is not %s", name, text, expected)
	}
	return nil
}

// parse sets a field, or returns what the text should have been.
func parse(field reflect.Value, text string) (expected string) {
	var err error
	switch to := field.Addr().Interface().(type) {
	case *bool:
		*to, err = strconv.ParseBool(text)
		expected = "true or false"
	case **string:
		*to = &text
	case **float64:
		*to = new(float64)
		**to, err = strconv.ParseFloat(text, 64)
		expected = "a number"
	case *[]string:
		*to, err = parseList(text)
		expected = "a list with at least one item"
	case *map[string]float64:
		err = json.Unmarshal([]byte(text), to)
		expected = "a map from names to numbers"
	case *map[string]string:
		*to, err = parseMap(text)
		expected = "a map from names to values"
	default:
		field.SetString(text)
	}
	if err == nil {
		return ""
	}
	return expected
}

func parseList(text string) (items []string, err error) {
	if strings.HasPrefix(text, "[") {
		var raw []json.RawMessage
		err = json.Unmarshal([]byte(text), &raw)
		for _, item := range raw {
			items = append(items, mergerule.ValueText(item))
		}
	} else if text != "" {
		for item := range strings.SplitSeq(text, ",") {
			items = append(items, strings.TrimSpace(item))
		}
	}
	if len(items) == 0 {
		return nil, errors.New("empty")
	}
	return items, err
}

func parseMap(text string) (map[string]string, error) {
	var raw map[string]json.RawMessage
	err := json.Unmarshal([]byte(text), &raw)
	texts := map[string]string{}
	for key, value := range raw {
		if string(value) == "null" {
			return nil, errors.New("null")
		}
		texts[key] = mergerule.ValueText(value)
	}
	return texts, err
}

// Validate reports options that are out of range, contradict each other, or would be ignored.
func (o Options) Validate() error {
	fields := o.byName()
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		var problem string
		switch field := fields[name]; {
		case field.IsZero():
		case choices[name] != nil && !slices.Contains(choices[name], field.String()):
			problem = fmt.Sprintf("%q is not one of %s", field.String(), strings.Join(choices[name], ", "))
		case o.Apply == "" && !slices.Contains(plainOptions, name):
			problem = "it is for a merge, so set apply to changes or snapshot"
		case onlyFor[name] != nil && !slices.Contains(onlyFor[name], o.kind()):
			problem = "it does not apply to " + strings.ToUpper(string(o.kind()))
		}
		if problem != "" {
			return fault.Invalid.Errorf("option %s: %s", name, problem)
		}
	}
	switch {
	case o.EffectiveAt != "" && o.EffectiveColumn != "":
		return fault.Invalid.Errorf("give effective_at or effective_column, not both")
	case o.EffectiveColumn != "" && o.Apply == Snapshot:
		return fault.Invalid.Errorf("effective_column is for CHANGES; a SNAPSHOT has one instant")
	case o.CurrentValues != nil && (len(o.CurrentValues) != 2 || o.CurrentValues[0] == o.CurrentValues[1]):
		return fault.Invalid.Errorf("current_values needs two different values")
	case o.MaxDeleteFraction != nil && !(0 <= *o.MaxDeleteFraction && *o.MaxDeleteFraction <= 1):
		return fault.Invalid.Errorf("max_delete_fraction must be from 0 to 1, such as 0.1 for a tenth")
	}
	return nil
}

func (o Options) kind() Type { return cmp.Or(o.As, SCD1) }
