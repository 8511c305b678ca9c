// Package fault classifies errors, so that each protocol can map them to its own status codes.
package fault

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Kind is a class of error. Test for one with errors.Is.
type Kind string

// The classes. An error of no class is the server's own failure.
const (
	Invalid        Kind = "invalid request"
	NotFound       Kind = "not found"
	AlreadyExists  Kind = "already exists"
	Denied         Kind = "permission denied"
	Unidentified   Kind = "not logged in"
	Cancelled      Kind = "cancelled"
	TimedOut       Kind = "timed out"
	Unsupported    Kind = "not supported"
	Exhausted      Kind = "limit reached"
	Unavailable    Kind = "service unavailable"
	Conflict       Kind = "conflicting write"
	OutcomeUnknown Kind = "outcome of the commit is unknown"
	Damaged        Kind = "stored data is damaged or lost"
)

func (k Kind) Error() string { return string(k) }

// Is makes two of the classes match the errors of package context.
func (k Kind) Is(target error) bool {
	return k == Cancelled && target == context.Canceled || k == TimedOut && target == context.DeadlineExceeded
}

// Errorf formats an error of this class. The class does not show in its text.
func (k Kind) Errorf(format string, args ...any) error {
	return &classified{kind: k, error: fmt.Errorf(format, args...)}
}

type classified struct {
	kind Kind
	error
}

func (c *classified) Unwrap() []error { return []error{c.kind, c.error} }

// KindOf returns the outermost class in err, or "" if it has none.
func KindOf(err error) Kind {
	var kind Kind
	errors.As(err, &kind)
	return kind
}

// Missing takes the error from opening a file that a table needs, and makes it Damaged if the file is not there.
func Missing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return Damaged.Errorf("%w", err)
	}
	return err
}

// Malformed takes the error from decoding a stored file, and makes it Damaged unless it has a class
// already, or is a failure of the disk.
func Malformed(err error) error {
	_, fromDisk := errors.AsType[*fs.PathError](err)
	if err == nil || KindOf(err) != "" || fromDisk {
		return err
	}
	return Damaged.Errorf("%w", err)
}

// Suggest returns "; did you mean X?" for the candidate nearest to name, or "" if none is near.
func Suggest(name string, candidates []string) string {
	if nearest := Nearest(name, candidates); nearest != "" {
		return "; did you mean " + nearest + "?"
	}
	return ""
}

// Nearest returns the candidate that name is most likely a misspelling of, or "".
func Nearest(name string, candidates []string) string {
	best, bestDistance := "", len(name)/3+2
	for _, candidate := range candidates {
		if lengthGap := len(candidate) - len(name); max(lengthGap, -lengthGap) >= bestDistance {
			continue
		}
		distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate))
		if distance < bestDistance && distance < len(name) {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// Recover turns a panic into an error. Defer it at the top of a goroutine or a callback from C.
func Recover(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("internal error: %v", p)
	}
}
