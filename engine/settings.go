package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scd"
)

// settings are what SET and USE change.
type settings struct {
	schema, timeZone                     string
	pruning, hotCache, progress, onSpark bool
	// write has the defaults for the options of the same names.
	write scd.Options
}

var defaultSettings = settings{schema: catalog.DefaultSchema, timeZone: "UTC", pruning: true, hotCache: true}

func (s settings) texts() map[string]string {
	return map[string]string{
		"schema": s.schema, "timezone": s.timeZone, "file_pruning": strconv.FormatBool(s.pruning), "engine": map[bool]string{false: "duckdb", true: "spark"}[s.onSpark],
		"isolation_level": s.write.IsolationLevel, "on_empty_source": s.write.OnEmptySource,
		"skip_data_sorting": strconv.FormatBool(s.write.SkipDataSorting), "track_progress": strconv.FormatBool(s.progress),
		"hot_cache": strconv.FormatBool(s.hotCache),
	}
}

// Set changes one of the session's settings, as SET does.
func (s *Session) Set(ctx context.Context, name, value string) error {
	return s.with(ctx, func(c *call) error { return c.set(&syntax.Set{Name: name, Value: value}) })
}

// Settings returns each of the session's settings as Set takes it. An empty one leaves the choice to tables and options.
func (s *Session) Settings() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.settings.texts()
}

// Reset returns one of the session's settings to its default, as RESET does.
func (s *Session) Reset(ctx context.Context, name string) error {
	return s.with(ctx, func(c *call) error { return c.set(&syntax.Set{Name: name, Reset: true}) })
}

// CurrentSchema returns the schema in which the session looks for tables.
func (s *Session) CurrentSchema() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.settings.schema
}

func (c *call) set(set *syntax.Set) error {
	name, value := strings.ToLower(set.Name), set.Value
	defaultTexts := defaultSettings.texts()
	defaultTexts["schema"] = c.homeSchema()
	fallback, known := defaultTexts[name]
	if !known {
		names := slices.Sorted(maps.Keys(defaultTexts))
		return fault.Invalid.Errorf("no setting %s%s", set.Name, cmp.Or(fault.Suggest(name, names), "; a session can set "+strings.Join(names, ", ")))
	}
	if set.Reset {
		value = fallback
	}
	switch name {
	case "schema":
		return c.use(syntax.Name{value})
	case "timezone":
		c.settings.timeZone = value
		return c.change(c.startSQL(), func(s *settings) { s.timeZone = value })
	case "file_pruning", "hot_cache", "track_progress":
		on, err := strconv.ParseBool(value)
		if err != nil {
			return fault.Invalid.Errorf("%s: %q is not true or false", name, value)
		}
		return c.change(nil, func(s *settings) {
			*map[string]*bool{"file_pruning": &s.pruning, "hot_cache": &s.hotCache, "track_progress": &s.progress}[name] = on
		})
	case "engine":
		onSpark := strings.EqualFold(value, "spark")
		if !onSpark && !strings.EqualFold(value, fallback) {
			return fault.Unsupported.Errorf("the engine %q is not supported; there are %s and spark", value, fallback)
		}
		var err error
		if onSpark {
			_, err = c.reachSpark()
		}
		return c.change(err, func(s *settings) { s.onSpark = onSpark })
	}
	trial := scd.Options{Apply: scd.Snapshot}
	return c.change(cmp.Or(trial.Set(name, value), trial.Validate()), func(s *settings) { _ = s.write.Set(name, value) })
}

func (c *call) use(name syntax.Name) error {
	return c.read(func(planner *plan.Planner) error {
		schema, err := planner.ResolveSchema(c.ctx, name)
		if err != nil && len(name) == 1 && strings.EqualFold(name[0], catalog.Name) {
			schema, err = c.homeSchema(), nil
		}
		return c.change(err, func(s *settings) { s.schema = schema })
	})
}

// change applies a change to the session's settings, unless checking it gave an error.
func (c *call) change(err error, apply func(*settings)) error {
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		apply(&c.Session.settings)
	}
	return err
}
