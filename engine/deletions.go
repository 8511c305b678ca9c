package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
	"time"

	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/internal/table/cleanup"
	"github.com/flightlake/flightlake/internal/table/commit"
)

// lateCommitWindow is how long after its process has died a commit might still reach a catalog over a network.
const lateCommitWindow = time.Hour

func (c *Config) deletionsDir() string {
	if storage.IsRemote(c.Warehouse) {
		return filepath.Join(c.DataDir, ".deletions")
	}
	return filepath.Join(c.Warehouse, ".deletions")
}

// journalDir is named for the warehouse and the catalog. A copy of the warehouse must not act on the original's
// journal, and only the catalog that the files were meant for can tell whether they were committed.
func (c *Config) journalDir() string {
	catalog := c.Catalog
	if c.catalogFile() == "" {
		catalog = c.catalogKind() // Its address can have a password, which changes.
	}
	hash := sha256.Sum256([]byte(c.Warehouse + "\x00" + catalog))
	return filepath.Join(c.deletionsDir(), hex.EncodeToString(hash[:8]))
}

// recoverFiles finishes the deletions, and removes the uncommitted files, of processes that have ended.
func (e *Engine) recoverFiles(ctx context.Context) {
	minAge := lateCommitWindow
	if e.config.catalogFile() != "" {
		minAge = 0
	}
	if e.committer.Paused() {
		return
	}
	err := e.committer.Journal.Recover(minAge, func(left commit.Leftovers) error {
		txn, err := e.committer.Begin(ctx, e.catalog)
		if err != nil {
			return err
		}
		defer txn.Rollback()
		return cleanup.Recover(ctx, txn, e.shared.Store, e.config.Warehouse, left)
	})
	if err != nil && ctx.Err() == nil {
		e.config.Logger.Warn("files that an earlier process left could not be deleted, and will be tried again", "error", err)
	}
}

func (s *Session) listDeletions() (rows [][]any) {
	for _, d := range s.engine.committer.Pending() {
		if d.Superseded || len(d.Files) == 0 || s.user.RoleIn(d.Table.Schema) < Admin {
			continue
		}
		waitsFor := "readers"
		if d.ForBackup {
			waitsFor = "backup"
		}
		rows = append(rows, []any{d.Table.String(), waitsFor, len(d.Files), cleanup.Files(d.Files).Bytes(), inspect.Instant(d.Since.UnixMilli())})
	}
	return rows
}
