package delta

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"time"

	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/scanplan"
)

const (
	// putAttempts bounds the tries to write a commit. Retrying is safe, since all tries create the same file and only
	// one can succeed.
	putAttempts = 3
	// putTimeout is how long a commit that has begun goes on after its statement was cancelled.
	putTimeout = time.Minute
)

// Change is a commit to be made.
type Change struct {
	// Base is the snapshot that the change was derived from.
	Base *Snapshot
	// Definition is the base's, or one that has evolved from it.
	Definition *Definition
	// Read, unless nil, wants the rows on which the change depends, and so matches each file in Remove.
	// It is a filter on the Definition's Schema.
	Read   *scanplan.Filter
	Add    []Add
	Remove []*File
	// Operation, Parameters and Metrics are for the table's history.
	Operation           string
	Parameters, Metrics map[string]string
}

// Commit makes the change the table's next version, after any that others have made since its base
// and that leave it right. Unless the error is a fault.OutcomeUnknown, an error means that nothing was committed.
func (c *Change) Commit(ctx context.Context) (version int64, err error) {
	t := c.Base.Table
	if digest, err := t.digest(ctx, max(c.Base.Version, 0)); err != nil {
		return 0, err
	} else if c.Base.Version >= 0 && digest != c.Base.digest {
		return 0, fault.Conflict.Errorf("it was removed or replaced during the write")
	}
	id := uuid.NewString()
	for version = c.Base.Version + 1; ; version++ {
		if err := context.Cause(ctx); err != nil {
			return 0, err
		}
		ours, err := c.encode(id)
		if err != nil {
			return 0, err
		}
		theirs, err := t.put(ctx, version, ours)
		if err != nil {
			return 0, err
		} else if theirs == nil {
			break
		}
		if err := c.checkAgainst(version, theirs); err != nil {
			return 0, err
		}
	}
	if c.Base.wantsCheckpoint(version) {
		_ = t.checkpoint(ctx, version) // The commit stands, and the next one tries again.
	}
	return version, nil
}

func (c *Change) encode(id string) ([]byte, error) {
	now, isNew := time.Now().UnixMilli(), c.Base.Version < 0
	info := map[string]any{
		"timestamp": now, "operation": c.Operation, "operationParameters": orEmpty(c.Parameters), "operationMetrics": orEmpty(c.Metrics),
		"isolationLevel": "Serializable", "isBlindAppend": c.Read == nil, "engineInfo": "flightlake", "txnId": id,
	}
	if !isNew {
		info["readVersion"] = c.Base.Version
	}
	lines := []any{map[string]any{"commitInfo": info}}
	if isNew || !reflect.DeepEqual(c.Definition.Protocol, c.Base.Protocol) {
		lines = append(lines, action{Protocol: &c.Definition.Protocol})
	}
	if isNew || c.Definition != c.Base.Definition {
		lines = append(lines, action{Metadata: &c.Definition.Metadata})
	}
	for _, file := range c.Remove {
		lines = append(lines, action{Remove: &remove{
			Path: file.Path, DeletionTimestamp: now, DataChange: true, ExtendedFileMetadata: true,
			PartitionValues: orEmpty(file.PartitionValues), Size: file.Size, DeletionVector: file.DeletionVector,
		}})
	}
	for _, add := range c.Add {
		lines = append(lines, action{Add: &add})
	}
	var out bytes.Buffer
	for encoder := json.NewEncoder(&out); len(lines) > 0; lines = lines[1:] {
		if err := encoder.Encode(lines[0]); err != nil {
			return nil, err
		}
	}
	return out.Bytes(), nil
}

// put creates a version's commit file. If another writer was first, it returns that writer's content. A reply can be
// lost, and a retry can find its own first attempt, so after any error the content decides who wrote the version.
func (t Table) put(ctx context.Context, version int64, ours []byte) (theirs []byte, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), putTimeout)
	defer cancel()
	location := t.inLog(commitName(version))
	isLocal := !storage.IsRemote(location)
	for range putAttempts {
		if err = t.Store.Until(ctx).Create(location, ours); err == nil {
			return nil, nil
		}
		found, readErr := t.read(ctx, location)
		switch isOurs := bytes.Equal(found, ours); {
		case readErr == nil && !isOurs:
			return found, nil
		case isOurs && !isLocal:
			return nil, nil
		case isLocal && !isOurs && (errors.Is(readErr, fs.ErrNotExist) || errors.Is(err, fs.ErrExist)):
			return nil, err
		}
		if isLocal { // The file exists, but may not survive a power cut.
			break
		}
	}
	return nil, fault.OutcomeUnknown.Errorf("version %d may or may not have been committed; look at the table before you write again: %w", version, err)
}

// checkAgainst returns a fault.Conflict unless the change is still right after another's commit.
func (c *Change) checkAgainst(version int64, commit []byte) error {
	entries, err := decodeEntries(commit)
	if err != nil || len(entries) == 0 {
		return errors.Join(fmt.Errorf("version %d of its log is empty or damaged", version), err)
	}
	var added, removed []*File
	for _, e := range entries {
		var file *File
		switch {
		case e.Protocol != nil || e.Metadata != nil:
			return fault.Conflict.Errorf("another writer has made or redefined it, in version %d", version)
		case e.Add != nil && e.Add.DataChange:
			file, err = c.Base.Table.file(*e.Add)
			added = append(added, file)
		case e.Remove != nil:
			if file, err = c.Base.Table.file(Add{Path: e.Remove.Path, DeletionVector: e.Remove.DeletionVector}); c.Base.live[file.key()] != nil {
				removed = append(removed, c.Base.live[file.key()])
			}
		}
		if err != nil {
			return err
		}
	}
	if c.Read == nil {
		return nil
	}
	touched, err := c.Definition.matching(append(added, removed...), *c.Read)
	if len(touched) > 0 {
		return fault.Conflict.Errorf("another writer has changed rows that this write depends on, in version %d", version)
	}
	return err
}
