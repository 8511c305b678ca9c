package commit

import (
	"slices"

	"github.com/flightlake/flightlake/internal/catalog"
)

// log has a transaction's steps, indexed so that a statement's cost does not grow with the number of earlier ones.
type log struct {
	steps   []step
	byIdent map[catalog.Ident][]step
	// onSchemas are the steps that create or drop a schema.
	onSchemas []step
	listings  map[string]*listing
}

// listing is a schema's tables after the first few steps.
type listing struct {
	names []string
	steps int
}

func (l *log) add(steps ...step) {
	if l.byIdent == nil {
		l.byIdent = map[catalog.Ident][]step{}
	}
	for _, s := range steps {
		l.steps, l.byIdent[s.ident] = append(l.steps, s), append(l.byIdent[s.ident], s)
		if s.ident.Name == "" {
			l.onSchemas = append(l.onSchemas, s)
		}
	}
}

func (l *log) truncate(length int) {
	kept := l.steps[:length]
	if length < len(l.steps) {
		*l = log{}
		l.add(kept...)
	}
}

func (l *log) stepsOf(ident catalog.Ident) []step { return slices.Clip(l.byIdent[ident]) }

// withSteps adds to a schema's sorted names the wanted tables that steps create, and removes those that they drop.
func withSteps(names []string, steps []step, schema string, wanted func(*catalog.Table) bool) []string {
	for _, s := range steps {
		if s.ident.Schema == schema && s.ident.Name != "" && (s.drop || s.create != nil) {
			names = setMember(names, s.ident.Name, !s.drop && wanted(s.create))
		}
	}
	return names
}

func setMember(sorted []string, name string, present bool) []string {
	switch i, found := slices.BinarySearch(sorted, name); {
	case present && !found:
		return slices.Insert(sorted, i, name)
	case !present && found:
		return slices.Delete(sorted, i, i+1)
	}
	return sorted
}
