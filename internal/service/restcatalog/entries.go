package restcatalog

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/catalog/restwire"
	"github.com/flightlake/flightlake/internal/exec/ddl"
	"github.com/flightlake/flightlake/internal/exec/maintain"
)

func (c *call) ident() catalog.Ident {
	return catalog.Ident{Schema: c.schema(), Name: c.request.PathValue(c.kind)}
}

func identOf(identifier restwire.Identifier) catalog.Ident {
	return catalog.Ident{Schema: identifier.Namespace.Schema(), Name: identifier.Name}
}

// find returns a table or a view, whichever the call is about. With an entry whose metadata cannot be read, the error is a *catalog.Unreadable.
func (c *call) find(ident catalog.Ident, role auth.Role) (*catalog.Table, error) {
	err := c.User.RequireIn(ident.Schema, auth.Reader)
	if err == nil && role > auth.Reader {
		err = c.Permit(ident.Schema, role)
	}
	var t *catalog.Table
	if err == nil && ident.Schema != catalog.TempSchema {
		t, err = c.Txn.Load(c.ctx, ident)
	}
	if err == nil && (t == nil || t.Kind() != c.kind) {
		return nil, refuse(http.StatusNotFound, "NoSuch"+strings.ToUpper(c.kind[:1])+c.kind[1:], "no %s %s", c.kind, ident)
	}
	return t, err
}

// requireFree refuses a name that the user cannot give to something new.
func (c *call) requireFree(ident catalog.Ident) error {
	if err := cmp.Or(c.requireSchema(ident.Schema, auth.Writer), ddl.CheckName(ident.Name)); err != nil {
		return err
	}
	existing, err := catalog.EvenIfUnreadable(c.Txn.Load(c.ctx, ident))
	if existing != nil {
		return fault.AlreadyExists.Errorf("%s %s already exists", existing.Kind(), ident)
	}
	return err
}

func (c *call) list() (any, error) {
	if err := c.requireSchema(c.schema(), auth.Reader); err != nil {
		return nil, err
	}
	names, namesErr := c.Txn.Tables(c.ctx, c.schema())
	views, viewsErr := c.Txn.Views(c.ctx, c.schema())
	names, next, err := c.page(slices.DeleteFunc(names, func(name string) bool {
		_, isView := slices.BinarySearch(views, name)
		return isView != (c.kind == "view")
	}))
	page := restwire.Page{Identifiers: []restwire.Identifier{}, Next: next}
	for _, name := range names {
		page.Identifiers = append(page.Identifiers, restwire.Identifier{Namespace: restwire.NamespaceOf(c.schema()), Name: name})
	}
	return page, cmp.Or(namesErr, viewsErr, err)
}

func (c *call) load() (any, error) { return c.describe(c.ident()) }

func (c *call) describe(ident catalog.Ident) (any, error) {
	t, err := c.find(ident, auth.Reader)
	if err != nil {
		return nil, err
	}
	return loaded(t)
}

func loaded(t *catalog.Table) (any, error) {
	metadata, err := catalog.Encode(t)
	return restwire.Loaded{Location: t.Version, Metadata: metadata}, err
}

func (c *call) drop() (any, error) {
	purge := strings.EqualFold(c.request.URL.Query().Get("purgeRequested"), "true")
	t, err := c.find(c.ident(), auth.Writer)
	if purge {
		err = cmp.Or(err, c.Permit(c.schema(), auth.Admin))
	} else {
		t, err = catalog.EvenIfUnreadable(t, err)
	}
	if err != nil {
		return nil, err
	}
	if purge || t.View != nil {
		return nil, ddl.Purge(c.ctx, c.Planner, t)
	}
	c.Txn.Drop(t.Ident)
	return nil, nil
}

func (c *call) rename() (any, error) {
	var request restwire.Rename
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	from, to := identOf(request.Source), identOf(request.Destination)
	if _, err := c.find(from, auth.Writer); err != nil {
		return nil, err
	}
	if err := c.requireFree(to); err != nil {
		return nil, err
	}
	return nil, c.Txn.Rename(c.ctx, from, to)
}

func (c *call) register() (any, error) {
	var request restwire.Register
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	ident := catalog.Ident{Schema: c.schema(), Name: request.Name}
	if _, err := catalog.EvenIfUnreadable(c.find(ident, auth.Admin)); err == nil && request.Overwrite {
		c.Txn.Drop(ident)
	}
	if err := c.requireFree(ident); err != nil {
		return nil, err
	}
	t, err := maintain.Register(c.ctx, c.Planner, ident, request.Location)
	if err != nil {
		return nil, err
	} else if t.Kind() != c.kind {
		return nil, fault.Invalid.Errorf("%s describes a %s", request.Location, t.Kind())
	}
	return committed(ident), cmp.Or(c.checkOverlap(t), c.checkFiles(nil, t))
}
