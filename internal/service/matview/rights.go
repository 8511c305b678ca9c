package matview

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/table/materialized"
)

// A refresh reads with the rights of the view's owner, and others see its result and its errors. So nobody but the owner
// may choose what it reads.

// grantSubject ties the owner's rights to the query, and to the schema whose readers see its result. Without that,
// whoever can set a table's properties, as through a catalog, could have any query run as any user.
func grantSubject(view *materialized.View) []string {
	definition := view.Definition
	definition.Grant = ""
	return []string{view.Ident.Schema, materialized.Encode(definition)}
}

// ownerOf returns the user as whom a view is refreshed.
func (r *Runner) ownerOf(view *materialized.View) (auth.User, error) {
	owner, err := r.Logins.Redeem(view.Grant, grantSubject(view)...)
	if err != nil && r.Logins.IsOpen() { // Here anyone may do anything.
		return r.User, nil
	} else if err != nil {
		return owner, fmt.Errorf("%w; check the text from SHOW CREATE, and replace the view", err)
	}
	return owner, nil
}

func digestOf(plain *catalog.Table) string {
	if plain.View == nil { // It stores a macro.
		return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", []any{plain.Ident, plain.Properties()[catalog.MacroProperty]})))
	}
	sql, _ := inspect.ViewSQL(plain)
	version := plain.View.CurrentVersion()
	meaning := []any{plain.Ident.Schema, plain.Ident.Name, version.DefaultNamespace, sql, version.Summary[bind.SourceColumnsKey], types.FieldNames(plain.Schema.Fields())}
	if path := version.Summary[bind.SearchPathKey]; path != "" {
		meaning = append(meaning, path)
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", meaning)))
}

// notePlainView is the env.Statement.RightsIn of a new view.
func (f *refresh) notePlainView(plain *catalog.Table, owner auth.User) auth.User {
	if digest := digestOf(plain); !slices.Contains(f.view.Views, digest) {
		f.view.Views = append(f.view.Views, digest)
	}
	return owner
}

// rightsIn is that of a refresh. Any writer of its schema may have changed a plain view or a macro, which then reaches only what
// that writer can read anyway, or what the result's readers can.
func (f *refresh) rightsIn(plain *catalog.Table, owner auth.User) auth.User {
	if slices.Contains(f.view.Views, digestOf(plain)) {
		return owner
	}
	if f.changedView = "view " + plain.Ident.String(); plain.View == nil {
		f.changedView = plain.Ident.Describe()
	}
	own, result := plain.Ident.Schema, f.view.Ident.Schema
	return auth.User{Name: owner.Name, Role: auth.Reader, Schemas: map[string]auth.Role{own: owner.RoleIn(own), result: owner.RoleIn(result)}}
}

// sourceError is one in binding a view's query, with the sources that may be at fault.
type sourceError struct {
	error
	sources string
}

func (e *sourceError) Unwrap() error { return e.error }

// blameSources names, for an error in binding, the sources that have been dropped or altered since the last refresh.
func (f *refresh) blameSources(ctx context.Context, err error) error {
	if f.changedView != "" && errors.Is(err, fault.Denied) {
		return fault.Denied.Errorf("the %s has changed since this one was made, and so may read only its own schema and %s; check it, and replace this one",
			f.changedView, f.view.Ident.Schema)
	}
	var names []string
	for _, then := range f.view.Sources {
		t, _ := f.Txn.Load(ctx, then.Ident()) // One that cannot be read is at fault too.
		if !then.Indirect && (t == nil || t.UUID() != then.UUID || materialized.SourceOf(t).Definition != then.Definition) {
			names = append(names, then.Label())
		}
	}
	if names == nil {
		return err
	}
	blamed := &sourceError{err, strings.Join(names, " or ") + " has been dropped or altered"}
	if !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(err.Error(), name) }) {
		blamed.error = fmt.Errorf("%s: %w", blamed.sources, err)
	}
	return blamed
}

// plainKinds of error tell nothing of the rows or names that a query has met.
var plainKinds = []fault.Kind{fault.Denied, fault.Conflict, fault.Cancelled, fault.TimedOut, fault.Unavailable, fault.OutcomeUnknown}

// Disclose returns as much of a refresh's error as a user may see. It may show a value or a name that is only the owner's to know.
func Disclose(err error, view *materialized.View, user auth.User) error {
	if user.Oversees(view.Owner) || slices.Contains(plainKinds, fault.KindOf(err)) || errors.Is(err, context.Canceled) {
		return err
	}
	cause := "the refresh failed"
	if blamed, is := errors.AsType[*sourceError](err); is {
		cause = blamed.sources
	}
	return fault.Invalid.Errorf("materialized view %s: %s; its owner can see why in sys.materialized_views", view.Ident, cause)
}
