// Package resolve finds the schemas, tables, views and versions that names stand for. A name resolves only into
// schemas that the user may read, so that no statement needs a check of its own for that.
package resolve

import (
	"context"
	"slices"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan/env"
)

// Resolver resolves the names of one statement.
type Resolver struct {
	*env.Statement
	// current is the schema of a name that has none.
	current string
	// further are the schemas in which such a name is looked for next.
	further []string
	// inStoredView hides temporary tables, so that a stored view means the same in every session.
	inStoredView bool
}

// New returns the Resolver for a statement's own text.
func New(e *env.Statement) Resolver {
	return Resolver{Statement: e, current: e.Schema, further: e.SearchPath}
}

// As returns a Resolver with another user's rights.
func (r Resolver) As(user auth.User) Resolver {
	r.Statement = new(*r.Statement)
	r.User = user
	return r
}

// InSchema returns a Resolver that takes a name without a schema to be in this one.
func (r Resolver) InSchema(schema string) Resolver {
	return Resolver{r.Statement, schema, nil, r.inStoredView}
}

// InView returns the Resolver for the text of a view, which looks for tables in a schema of its own, and then in others.
func (r Resolver) InView(view catalog.Ident, schema string, further []string) Resolver {
	return Resolver{r.Statement, schema, further, view.Schema != catalog.TempSchema}
}

// laterSchemas returns those in which to look for a name after the current one, with some more at the end.
// A session passes over a schema that its user cannot see. A stored view must mean the same to everyone, so it stops there.
func (r Resolver) laterSchemas(more ...string) []string {
	schemas := slices.Concat(r.further, more)
	if !r.inStoredView {
		return r.Visible(schemas)
	}
	isHidden := func(schema string) bool { return len(r.Visible([]string{schema})) == 0 }
	if isHidden(r.current) {
		return nil
	} else if i := slices.IndexFunc(schemas, isHidden); i >= 0 {
		return schemas[:i]
	}
	return schemas
}

// Visible returns those of some schemas that the user can see.
func (r Resolver) Visible(schemas []string) []string {
	return slices.DeleteFunc(slices.Clone(schemas), func(schema string) bool {
		return schema != catalog.TempSchema && r.User.RoleIn(schema) < auth.Reader
	})
}

// Schemas lists the schemas that the user can see. No name resolves into any other.
func (r Resolver) Schemas(ctx context.Context) ([]string, error) {
	schemas, err := r.Txn.Schemas(ctx)
	return r.Visible(schemas), err
}

// Authorize refuses a change within a schema unless the user has the statement's Role there.
func (r Resolver) Authorize(schema string) error { return r.Permit(schema, r.Role) }

// Permit is Authorize for the few changes whose role depends on what they find, such as one that shortens history.
func (r Resolver) Permit(schema string, role auth.Role) error {
	return r.Gate.CheckChange(r.User, schema, role)
}
