package delta

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// action is a line of a commit, or a row of a checkpoint. One of its fields is set. The tags name
// them in both forms, and omitempty or omitzero marks what a checkpoint may have as NULL.
type action struct {
	Protocol *Protocol `json:"protocol,omitempty"`
	Metadata *Metadata `json:"metaData,omitempty"`
	Add      *Add      `json:"add,omitempty"`
	Remove   *remove   `json:"remove,omitempty"`
	Txn      *txn      `json:"txn,omitempty"`
	Domain   *domain   `json:"domainMetadata,omitempty"`
}

// entry is an action, or what only a checkpoint of the second kind has.
type entry struct {
	action
	Sidecar *sidecar `json:"sidecar"`
}

// Metadata is a table's definition.
type Metadata struct {
	ID               string            `json:"id"`
	Name             string            `json:"name,omitempty"`
	Description      string            `json:"description,omitempty"`
	Format           format            `json:"format"`
	SchemaString     string            `json:"schemaString"`
	PartitionColumns []string          `json:"partitionColumns"`
	CreatedTime      int64             `json:"createdTime,omitempty"`
	Configuration    map[string]string `json:"configuration"`
}

type format struct {
	Provider string            `json:"provider"`
	Options  map[string]string `json:"options"`
}

// Add is a data file.
type Add struct {
	// Path is a URI.
	Path             string             `json:"path"`
	PartitionValues  map[string]*string `json:"partitionValues"`
	Size             int64              `json:"size"`
	ModificationTime int64              `json:"modificationTime"`
	DataChange       bool               `json:"dataChange"`
	Stats            string             `json:"stats,omitempty"`
	Tags             map[string]*string `json:"tags,omitempty"`
	DeletionVector   *vector            `json:"deletionVector,omitempty"`
}

type remove struct {
	Path                 string             `json:"path"`
	DeletionTimestamp    int64              `json:"deletionTimestamp,omitempty"`
	DataChange           bool               `json:"dataChange"`
	ExtendedFileMetadata bool               `json:"extendedFileMetadata,omitempty"`
	PartitionValues      map[string]*string `json:"partitionValues,omitzero"`
	Size                 int64              `json:"size,omitempty"`
	DeletionVector       *vector            `json:"deletionVector,omitempty"`
}

type txn struct {
	AppID       string `json:"appId"`
	Version     int64  `json:"version"`
	LastUpdated int64  `json:"lastUpdated,omitempty"`
}

type domain struct {
	Domain        string `json:"domain"`
	Configuration string `json:"configuration"`
	Removed       bool   `json:"removed"`
}

type sidecar struct {
	Path string `json:"path"`
}

func decodeEntries(data []byte) (entries []entry, _ error) {
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var e entry
		if err := decoder.Decode(&e); err == io.EOF {
			return entries, nil
		} else if err != nil {
			return nil, fmt.Errorf("action %d is damaged: %w", len(entries)+1, err)
		}
		entries = append(entries, e)
	}
}

func (m Metadata) enables(property string) bool {
	return strings.EqualFold(m.Configuration[property], "true")
}
