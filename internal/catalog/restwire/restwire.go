// Package restwire has the messages of Iceberg's REST catalog protocol, and a client that sends them.
package restwire

import (
	"encoding/json"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/view"

	"github.com/flightlake/flightlake/internal/base/types"
)

// Separator stands between the levels of a namespace in a URL.
const Separator = "\x1f"

// Namespace has levels, which the name of a schema joins with dots.
type Namespace []string

// NamespaceOf splits the name of a schema.
func NamespaceOf(schema string) Namespace { return strings.Split(schema, ".") }

// Schema returns the name of the schema.
func (n Namespace) Schema() string { return strings.Join(n, ".") }

// Marshal is json.Marshal for a message that may have large defaults.
func Marshal(message any) ([]byte, error) {
	data, err := json.Marshal(message)
	return types.Expose(data), err
}

// The messages, named as in the protocol's OpenAPI document.
type (
	// Identifier names a table or view.
	Identifier struct {
		Namespace Namespace `json:"namespace"`
		Name      string    `json:"name"`
	}

	// Failure is the body of any answer that is no success.
	Failure struct {
		Error Error `json:"error"`
	}

	// Error has the name of a Java exception as its Type.
	Error struct {
		Message string `json:"message"`
		Type    string `json:"type"`
		Code    int    `json:"code"`
	}

	// Config is the answer to a client's first call.
	Config struct {
		Defaults  map[string]string `json:"defaults"`
		Overrides map[string]string `json:"overrides"`
		Endpoints []string          `json:"endpoints"`
	}

	// NamespaceInfo creates or describes a namespace.
	NamespaceInfo struct {
		Namespace  Namespace         `json:"namespace"`
		Properties map[string]string `json:"properties"`
	}

	// UpdateNamespace changes a namespace's properties.
	UpdateNamespace struct {
		Updates  map[string]string `json:"updates,omitempty"`
		Removals []string          `json:"removals,omitempty"`
	}

	// Page has some namespaces or some identifiers.
	Page struct {
		Namespaces  []Namespace  `json:"namespaces,omitzero"`
		Identifiers []Identifier `json:"identifiers,omitzero"`
		Next        *string      `json:"next-page-token"`
	}

	// Loaded is a table or a view. One that is staged has no location yet.
	Loaded struct {
		Location    string            `json:"metadata-location,omitempty"`
		Metadata    json.RawMessage   `json:"metadata"`
		Config      map[string]string `json:"config,omitempty"`
		Credentials []Credential      `json:"storage-credentials,omitempty"`
	}

	// Credential is for the files whose locations start with Prefix.
	Credential struct {
		Prefix string            `json:"prefix"`
		Config map[string]string `json:"config"`
	}

	// CreateTable makes a table or, if Staged, only its metadata.
	CreateTable struct {
		Name       string                        `json:"name"`
		Location   string                        `json:"location,omitempty"`
		Schema     *iceberg.Schema               `json:"schema"`
		Spec       *iceberg.UnboundPartitionSpec `json:"partition-spec,omitempty"`
		Order      *table.UnboundSortOrder       `json:"write-order,omitempty"`
		Staged     bool                          `json:"stage-create"`
		Properties map[string]string             `json:"properties,omitempty"`
	}

	// CreateView makes a view.
	CreateView struct {
		Name       string            `json:"name"`
		Location   string            `json:"location,omitempty"`
		Schema     *iceberg.Schema   `json:"schema"`
		Version    *view.Version     `json:"view-version"`
		Properties map[string]string `json:"properties"`
	}

	// Register adopts a metadata file.
	Register struct {
		Name      string `json:"name"`
		Location  string `json:"metadata-location"`
		Overwrite bool   `json:"overwrite,omitempty"`
	}

	// Rename is for a table or a view.
	Rename struct {
		Source      Identifier `json:"source"`
		Destination Identifier `json:"destination"`
	}

	// CommitTable applies the updates if the requirements hold.
	CommitTable struct {
		Identifier   *Identifier        `json:"identifier,omitempty"`
		Requirements table.Requirements `json:"requirements"`
		Updates      table.Updates      `json:"updates"`
	}

	// CommitTables is several of those as one.
	CommitTables struct {
		Changes []CommitTable `json:"table-changes"`
	}

	// CommitView is the same for a view.
	CommitView struct {
		Requirements view.Requirements `json:"requirements"`
		Updates      view.Updates      `json:"updates"`
	}
)
