package restcatalog

import (
	"net/url"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/catalog"
)

// resolvePluses decides whether a bare + in the path's names is a space or a plus. %2B is always a plus.
//
// Iceberg's Java client encodes names as in a form, so its + is a space. The other libraries send %20, and some leave a
// plus as it is. Each names itself in X-Client-Version. Without that header, + is a plus if there is such a name.
func (c *call) resolvePluses() error {
	client := c.request.Header.Get("X-Client-Version")
	isJava := strings.HasPrefix(client, "Apache Iceberg")
	if client != "" && !isJava {
		return nil
	}
	segments := strings.Split(c.request.URL.EscapedPath(), "/")
	for _, part := range []struct {
		name   string
		index  int // In /v1/namespaces/{namespace}/tables/{table}.
		exists func() (bool, error)
	}{{"namespace", 3, c.namespaceExists}, {c.kind, 5, c.entryExists}} {
		if !strings.Contains(c.request.PathValue(part.name), "+") {
			continue
		}
		if !isJava {
			if exists, err := part.exists(); err != nil {
				return err
			} else if exists {
				continue
			}
		}
		spaced, _ := url.QueryUnescape(segments[part.index]) // EscapedPath returns only valid escapes.
		c.request.SetPathValue(part.name, spaced)
	}
	return nil
}

func (c *call) namespaceExists() (bool, error) {
	_, exists, err := c.children(c.schema())
	return exists, err
}

func (c *call) entryExists() (bool, error) {
	schemas, err := c.Schemas(c.ctx) // Only those that the user may see.
	if !slices.Contains(schemas, c.schema()) {
		return false, err
	}
	t, err := catalog.EvenIfUnreadable(c.Txn.Load(c.ctx, c.ident()))
	return t != nil, err
}
