package dataflow

import (
	"cmp"
	"fmt"

	"github.com/flightlake/flightlake/internal/sql/transform"
)

// The kinds of step, beside the transforms.
const (
	kindQuery    = "query"
	kindFile     = "file"
	kindPostgres = "postgres"
	kindAddress  = "address"
	kindLoad     = "load"
	kindValidate = "validate"
)

// Step is one of a flow's.
type Step struct {
	Name, Kind string
	// File is set for a step whose rows the client sends.
	File *File

	flow *Flow
	line int
	// fields are all that the file says of the step.
	fields mapping
	// inputs name steps or tables.
	inputs     []string
	keys       []string
	rejects    string
	dropFailed bool
	safeguards []safeguard
	load       *load
}

// allowedKeys returns those that the step's kind takes, and how many inputs it has.
func (s *Step) allowedKeys() (allowed []string, inputs int) {
	allowed = []string{s.Kind, "safeguards", "keys"}
	switch s.Kind {
	case kindQuery:
	case kindPostgres:
		allowed = append(allowed, kindQuery)
	case kindFile:
		allowed = append(allowed, fileOptions()...)
	case kindLoad:
		allowed, inputs = append(allowed, loadOptions()...), 1
	case kindAddress:
		allowed, inputs = append(allowed, addressParts...), 1
	default:
		relations, options := transform.Parameters(s.Kind)
		allowed, inputs = append(allowed, options...), len(relations)
	}
	if s.judges() {
		allowed = append(allowed, "rejects", "on_fail")
	}
	return allowed, inputs
}

func (s *Step) read() (err error) {
	fields := s.fields
	allowed, inputs := s.allowedKeys()
	if s.Kind == kindPostgres && fields.get(kindQuery) == nil {
		return errorAt(fields.get(kindPostgres), "step %s needs a query for the server to run", s.Name)
	}
	if err := fields.allow(allowed...); err != nil {
		return err
	}
	if s.inputs, err = fields.texts(s.Kind); err != nil {
		return err
	}
	switch {
	case s.Kind == kindFile && len(s.inputs) > 0:
		s.File, err = readFile(s.inputs, fields)
	case len(s.inputs) != max(inputs, 1):
		err = errorAt(fields.get(s.Kind), "%s takes %s", s.Kind, []string{"a text", "the name of a step or a table", "two names of steps or tables, as in [a, b]"}[inputs])
	case s.Kind == kindLoad:
		s.load, err = readLoad(fields)
	}
	if inputs == 0 {
		s.inputs = nil
	}
	return cmp.Or(err, s.readCommon())
}

// judges reports whether the step gives each row a verdict.
func (s *Step) judges() bool { return s.Kind == kindValidate || s.Kind == kindAddress }

func (s *Step) readCommon() (err error) {
	if s.keys, err = s.fields.texts("keys"); err != nil {
		return err
	}
	if s.rejects, err = s.fields.text("rejects"); err != nil {
		return err
	}
	onFail, err := s.fields.choice("on_fail", "keep", "drop")
	s.dropFailed = onFail == "drop" || onFail == "" && s.rejects != ""
	if err != nil {
		return err
	}
	s.safeguards, err = readSafeguards(s.fields.get("safeguards"))
	return err
}

// stepError says where in the file a failure belongs.
type stepError struct {
	step *Step
	line int
	error
}

func (e *stepError) Error() string {
	return fmt.Sprintf("%s: line %d: step %s: %v", e.step.flow.origin, e.line, e.step.Name, e.error)
}

func (e *stepError) Unwrap() error { return e.error }

// Blame adds the step to an error, with the line that has the name which the error speaks of.
func (s *Step) Blame(err error) error {
	if err == nil {
		return nil
	}
	return &stepError{s, cmp.Or(s.fields.lineOf(err.Error()), s.line), err}
}
