package maintain

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/cleanup"
	"github.com/flightlake/flightlake/internal/ddl"
	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/gate"
	"github.com/flightlake/flightlake/internal/localio"
	"github.com/flightlake/flightlake/internal/syntax"
	"github.com/flightlake/flightlake/scanplan"
)

func (r *Runner) register(ctx context.Context, args arguments) ([]any, error) {
	// It can reach into the warehouse, and so past any grant.
	if err := r.User.Require(auth.Admin, "register a table"); err != nil {
		return nil, err
	}
	d, err := ddl.Locate(ctx, r.Scope, &syntax.CreateTable{Table: args.table})
	if err == nil && d.Ident.Schema == catalog.TempSchema {
		err = fault.Invalid.Errorf("a registered table cannot be temporary")
	}
	if err != nil {
		return nil, err
	}
	_, store := r.Txn.Place(d.Ident)
	path, err := r.readable(store, args.values["location"])
	if err == nil {
		path, err = findMetadata(path)
	}
	if err = cmp.Or(ddl.CheckName(d.Ident.Name), err); err != nil {
		return nil, err
	}
	t, err := catalog.Read(store, d.Ident, localio.Location(path))
	if err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	if _, err := r.readable(store, t.Location()); err != nil {
		return nil, fmt.Errorf("the table's location: %w", err)
	}
	if err := r.checkOriginal(t); err != nil {
		return nil, err
	}
	r.Txn.Create(t)
	if t.View != nil || t.Head() == nil {
		return []any{t.Version, nil}, nil
	}
	// Better to learn now that the paths inside lead nowhere.
	if _, err := r.Txn.Planner().Manifests(t.Scan(scanplan.Filter{})); err != nil {
		return nil, fault.Invalid.Errorf("table %s: %w; Iceberg's paths are fixed, so a table must stay where it was written", t.Ident, err)
	}
	return []any{t.Version, t.Head().SnapshotID}, nil
}

// checkOriginal refuses a table whose files are another's, or are about to be deleted.
func (r *Runner) checkOriginal(t *catalog.Table) error {
	own := cleanup.Resolve(t, t.Version)
	isUnder := func(dir string) bool { return dir != "" && localio.Within(own, cleanup.Resolve(t, dir)) }
	if !isUnder(t.Location()) && !isUnder(t.Properties()["write.metadata.path"]) {
		return fault.Invalid.Errorf("%s describes a table at %s, so it is a copy, which would read and write the original's files; register the original", t.Version, t.Location())
	}
	if _, purged := r.Txn.Condemned(t)[own]; purged || r.Txn.CleansUp() {
		return fault.Invalid.Errorf("a purge or an expiry has yet to delete files, and they may be those of %s; commit it first", t.Version)
	}
	return nil
}

// readable returns the absolute path of a location in the warehouse or under an allowed path.
func (r *Runner) readable(store catalog.Store, location string) (string, error) {
	path, err := store.LocalPath(location)
	if err != nil {
		return "", err
	}
	if resolved, err := localio.Resolve(path); err != nil || !localio.Within(resolved, r.Warehouse) && !r.Gate.Allows(resolved) {
		return "", gate.NotAllowed(location)
	}
	return path, nil
}

// findMetadata returns the current metadata file, given that file, a table's directory or its
// metadata directory. A hint is only where to start: writers need not update it.
func findMetadata(path string) (string, error) {
	if info, err := os.Stat(path); err != nil {
		return "", fault.NotFound.Errorf("%w", err)
	} else if !info.IsDir() {
		return path, nil
	}
	if _, err := os.Stat(filepath.Join(path, "metadata")); err == nil {
		path = filepath.Join(path, "metadata")
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return "", err
	}
	hint, _ := os.ReadFile(filepath.Join(path, "version-hint.text")) // There need be none.
	stem := strings.TrimSpace(strings.TrimPrefix(string(hint), "\ufeff"))
	var newest []string
	hinted, highest := "", 0
	for _, entry := range entries {
		name := entry.Name()
		if own, _, ok := strings.Cut(strings.Replace(name, ".gz.", ".", 1), ".metadata.json"); ok && stem != "" && (own == stem || own == "v"+stem) {
			hinted = name
		}
		if number := catalog.FileNumber(name); number > highest {
			newest, highest = []string{name}, number
		} else if number == highest {
			newest = append(newest, name)
		}
	}
	switch {
	case hinted != "" && (catalog.FileNumber(hinted) < 0 || slices.Contains(newest, hinted)):
		return filepath.Join(path, hinted), nil
	case len(newest) == 0:
		return "", fault.NotFound.Errorf("%s has no numbered *.metadata.json; name the metadata file itself, or for plain Parquet files use add_files", path)
	case len(newest) > 1:
		return "", fault.Invalid.Errorf("%s has several newest versions, %s; name the one that is meant", path, strings.Join(newest, " and "))
	}
	return filepath.Join(path, newest[0]), nil
}
