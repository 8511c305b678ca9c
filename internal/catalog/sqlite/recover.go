package sqlite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/catalog/jdbc"
	"github.com/flightlake/flightlake/internal/storage"
)

// Recovery is what Recover did, and what it left undone.
type Recovery struct {
	// Tables have been put back.
	Tables []Recovered
	// Removed are the names that an older catalog had for tables whose files have since been deleted.
	Removed []string
	// Kept are the names that only an older catalog had. They stay as they were, but may have been dropped since.
	Kept []string
	// Unrecovered has the last metadata file of each directory in the warehouse that no embedded catalog is known to have.
	Unrecovered []string
}

// Recovered is a table or view that has been put back into the catalog.
type Recovered struct {
	Schema, Name string
	// Metadata is the location of its current metadata file.
	Metadata string
	// Note, unless empty, says what was guessed, and should be looked at.
	Note string

	kind string
}

// explainCorruption adds the remedy to SQLite's errors for a file that it cannot make sense of.
func explainCorruption(err error, warehouse string) error {
	failure, ok := errors.AsType[*sqlite.Error](err)
	if !ok || !slices.Contains([]int{sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}, failure.Code()&0xff) {
		return err
	}
	return fault.Damaged.Errorf("%w. Put a sound copy back, or move the file away and rebuild it with: flightlake recover --warehouse %s", err, warehouse)
}

// Recover rebuilds the catalog file at a path, if it has lost tables, from the warehouse's roster and the
// tables' own files. Each table gets the newest metadata in its directory. No server may be using the catalog.
func Recover(ctx context.Context, path, warehouse string, store storage.Store) (done Recovery, err error) {
	c, err := connect(ctx, path, warehouse, store)
	if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	losses, err := c.roster(ctx).losses(ctx, c.contents)
	if err != nil {
		return done, explainCorruption(err, warehouse)
	}
	if len(losses) > 1 {
		return done, fault.Invalid.Errorf("the warehouse has the tables of several catalogs that are missing, and one catalog cannot take them all. "+
			"The files %s/%s/*%s have their paths: give one of those as the catalog, or move the other catalogs' files out of that directory", warehouse, RosterDir, homeSuffix)
	}
	for id, lost := range losses {
		c.id = id
		if done, err = c.rebuild(ctx, lost); err != nil {
			return done, err
		}
	}
	contents, err := c.contents(ctx)
	if err != nil {
		return done, err
	}
	done.Unrecovered, err = c.roster(ctx).of(contents.id).unrecovered(ctx, contents.state)
	return done, err
}

// rebuild puts the lost tables back, and brings those that the catalog still has up to date.
func (c *Catalog) rebuild(ctx context.Context, lost []rosterEntry) (Recovery, error) {
	r := c.roster(ctx)
	files, err := r.list()
	if err != nil {
		return Recovery{}, err
	}
	contents, err := c.contents(ctx)
	if err != nil {
		return Recovery{}, err
	}
	// The tables that an older copy of the catalog still has are as much out of date as it is.
	rows := r.changeTo(contents.state, nil).added
	entries, err := r.read(ctx, slices.DeleteFunc(r.own(files), func(name string) bool { return rows[name].Metadata == "" }))
	if err != nil {
		return Recovery{}, err
	}
	entries = latestEntries(append(entries, lost...))
	tables := make([]Recovered, len(entries))
	if err := parallel.Within(ctx, parallel.Requests, entries, func(ctx context.Context, i int, entry rosterEntry) (err error) {
		if tables[i], err = r.recover(ctx, entry); err != nil {
			return fmt.Errorf("table %s: %w", entry.ident(), err)
		}
		return nil
	}); err != nil {
		return Recovery{}, err
	}
	done := Recovery{Tables: slices.DeleteFunc(tables, func(t Recovered) bool { return t.Metadata == "" })}
	obsolete, err := r.merge(&done, slices.Collect(maps.Values(rows)))
	if err != nil {
		return Recovery{}, err
	}
	if lost[0].Serial == 0 {
		// Once the catalog is initialized, only the roster would show that it still lacks them.
		change := rosterChange{added: map[string]rosterEntry{}, serial: 1}
		for _, entry := range entries {
			change.added[r.entryName(entry.ident(), entry.Metadata)] = entry
		}
		if err := r.apply(ctx, change); err != nil {
			return Recovery{}, err
		}
	}
	if err := c.initialize(ctx); err != nil {
		return Recovery{}, err
	}
	if err := c.putBack(ctx, done.Tables, obsolete, max(entries[0].Serial, 1)); err != nil {
		return Recovery{}, err
	}
	slices.SortFunc(done.Tables, func(a, b Recovered) int { return cmp.Or(cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Name, b.Name)) })
	return done, c.UpdateRoster(ctx)
}

// merge decides about the rows that the catalog has, and returns those to delete: the rows whose directory is being
// recovered, and those whose files are gone. Any other row keeps its name, and a recovered table then gets another.
func (r roster) merge(done *Recovery, rows []rosterEntry) (obsolete []catalog.Ident, err error) {
	recovered, kept, taken := map[string]bool{}, map[catalog.Ident]bool{}, map[catalog.Ident]bool{}
	for _, t := range done.Tables {
		recovered[catalog.DirectoryOf(t.Metadata)] = true
		taken[catalog.Ident{Schema: t.Schema, Name: t.Name}] = true
	}
	for _, row := range rows {
		if recovered[row.directory()] {
			obsolete = append(obsolete, row.ident())
			continue
		}
		// A directory outside the warehouse may only be out of reach.
		if strings.HasPrefix(row.directory(), storage.Location(r.warehouse)+"/") {
			row.Warehouse = r.warehouse
			files, err := r.metadataFiles(row)
			if err != nil {
				return nil, err
			}
			if len(files) == 0 {
				obsolete = append(obsolete, row.ident())
				done.Removed = append(done.Removed, row.ident().String())
				continue
			}
		}
		kept[row.ident()], taken[row.ident()] = true, true
		done.Kept = append(done.Kept, row.ident().String())
	}
	for i := range done.Tables {
		t := &done.Tables[i]
		if !kept[catalog.Ident{Schema: t.Schema, Name: t.Name}] {
			continue
		}
		t.Note = strings.TrimSuffix("the catalog has another table named "+t.Name+"; "+t.Note, "; ")
		for taken[catalog.Ident{Schema: t.Schema, Name: t.Name}] {
			t.Name += "_recovered"
		}
		taken[catalog.Ident{Schema: t.Schema, Name: t.Name}] = true
	}
	slices.Sort(done.Removed)
	slices.Sort(done.Kept)
	return obsolete, nil
}

// latestEntries returns them newest first, without those whose name or directory a later one has. A crash can leave such.
func latestEntries(entries []rosterEntry) []rosterEntry {
	slices.SortStableFunc(entries, func(a, b rosterEntry) int { return cmp.Compare(b.Serial, a.Serial) })
	names, directories := map[catalog.Ident]bool{}, map[string]int64{}
	return slices.DeleteFunc(entries, func(e rosterEntry) bool {
		if names[e.ident()] || directories[catalog.DirectoryOf(e.Metadata)] > e.Serial {
			return true
		}
		names[e.ident()], directories[catalog.DirectoryOf(e.Metadata)] = true, e.Serial
		return false
	})
}

// putBack commits the tables, in the place of the obsolete ones.
func (c *Catalog) putBack(ctx context.Context, tables []Recovered, obsolete []catalog.Ident, serial int64) error {
	tx, err := c.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	w := c.NewRowWriter(ctx, tx)
	for _, ident := range obsolete {
		w.Exec("DELETE FROM iceberg_tables"+jdbc.ThatTable, ident.Schema, ident.Name)
	}
	for _, t := range tables {
		w.Exec(jdbc.InsertSchema, t.Schema)
		w.Exec(`INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location, iceberg_type)
			VALUES ($1, $2, $3, $4, $5)`, t.Schema, t.Name, t.Metadata, strings.ToUpper(t.kind))
	}
	if w.Err != nil {
		return w.Err
	}
	if err := tx.QueryRowContext(ctx, raiseSerial, serial).Scan(&serial); err != nil {
		return err
	}
	return tx.Commit()
}

// metadataFiles returns those in the directory of an entry's table, the newest first.
func (r roster) metadataFiles(entry rosterEntry) (files []storage.File, err error) {
	dir := catalog.DirectoryOf(entry.Metadata)
	if own := storage.Location(entry.Warehouse) + "/"; entry.Warehouse != r.warehouse && strings.HasPrefix(dir, own) { // The warehouse has moved.
		dir = storage.Location(r.warehouse) + "/" + strings.TrimPrefix(dir, own)
	}
	err = r.store.Walk(dir, func(file storage.File) {
		// Other tables may lie below a write.metadata.path.
		if catalog.IsDirectlyIn(file.Location, dir) && (catalog.FileNumber(file.Location) >= 0 || file.Name() == path.Base(entry.Metadata)) {
			files = append(files, file)
		}
	})
	// Two have one number if a commit was killed, and another then took its place.
	slices.SortFunc(files, func(a, b storage.File) int {
		return cmp.Or(cmp.Compare(catalog.FileNumber(b.Location), catalog.FileNumber(a.Location)), b.Modified.Compare(a.Modified))
	})
	return files, err
}

// recover finds a table's newest metadata that can be read. It returns none if the directory has no metadata left.
func (r roster) recover(ctx context.Context, entry rosterEntry) (Recovered, error) {
	files, err := r.metadataFiles(entry)
	if err != nil || len(files) == 0 {
		return Recovered{}, err
	}
	var notes []string
	if entry.Serial == 0 {
		notes = append(notes, "named after its directory, and may have been dropped or renamed")
	}
	for i, file := range files {
		t, err := catalog.Read(ctx, r.store, entry.ident(), file.Location)
		if errors.Is(err, fault.Damaged) {
			notes = append(notes, file.Name()+" is newer, but damaged or never finished")
			continue
		} else if err != nil {
			return Recovered{}, err
		}
		if !t.Contains(catalog.DirectoryOf(file.Location)) { // Another engine may have given several tables this directory.
			if listed, err := catalog.Read(ctx, r.store, entry.ident(), entry.Metadata); err == nil && listed.UUID() != t.UUID() {
				continue
			} else if err != nil {
				notes = append(notes, "the newest in a directory outside its location, which other tables may share")
			}
		}
		if err := r.checkInPlace(entry, t); err != nil {
			return Recovered{}, err
		}
		if i+1 < len(files) && catalog.FileNumber(files[i+1].Location) == catalog.FileNumber(file.Location) {
			notes = append(notes, files[i+1].Name()+" has the same number, but is older")
		}
		// Other engines use a directory again, and count from zero, when a table is dropped and made anew.
		if last := slices.MaxFunc(files[i:], func(a, b storage.File) int { return a.Modified.Compare(b.Modified) }); last.Location != file.Location {
			other, err := catalog.Read(ctx, r.store, entry.ident(), last.Location)
			if err == nil && other.View == nil && t.View == nil && other.Metadata.TableUUID() != t.Metadata.TableUUID() {
				notes = append(notes, last.Name()+" was written later, and is of another table")
			}
		}
		return Recovered{entry.Schema, entry.Name, file.Location, strings.Join(notes, "; "), t.Kind()}, nil
	}
	if entry.Serial == 0 { // A CREATE that was killed as it wrote.
		return Recovered{}, nil
	}
	// It is put back all the same, so that it fails by name until its file is, and does not hold up the others.
	return Recovered{entry.Schema, entry.Name, files[0].Location, "none of its metadata files can be read", "table"}, nil
}

// checkInPlace refuses a table of a warehouse that was moved or copied, since it would use the original's files.
func (r roster) checkInPlace(entry rosterEntry, t *catalog.Table) error {
	if entry.Warehouse == r.warehouse && (entry.Serial > 0 || strings.HasSuffix(t.Location(), strings.TrimPrefix(catalog.DirectoryOf(catalog.DirectoryOf(t.Version)), "file://"))) {
		return nil
	}
	return fault.Invalid.Errorf("it was written at %s, so the warehouse was moved or copied; recover it at its first place, and then move and relocate it", t.Location())
}

// tableDirectory matches the names that NewPlace gives.
var tableDirectory = regexp.MustCompile(`^(\w+)-[0-9a-f]{16}$`)

// unlisted returns entries, without serial numbers, for the tables' directories in a warehouse that has no
// roster. Of several with one name, the one changed last gets it, and the others keep their directory's.
func (r roster) unlisted(ctx context.Context) ([]rosterEntry, error) {
	_, schemas, err := r.store.Children(r.warehouse)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	newest := map[rosterEntry]storage.File{}
	for _, schema := range schemas {
		if catalog.SchemaDirectory("", schema) != "/"+schema {
			continue
		}
		_, directories, err := r.store.Children(r.warehouse + "/" + schema)
		if errors.Is(err, fs.ErrPermission) { // It is somebody else's.
			continue
		} else if err != nil {
			return nil, err
		}
		directories = slices.DeleteFunc(directories, func(name string) bool { return !tableDirectory.MatchString(name) })
		if err := parallel.Within(ctx, parallel.Requests, directories, func(_ context.Context, _ int, name string) error {
			entry := rosterEntry{Schema: schema, Name: name, Warehouse: r.warehouse}
			entry.Metadata = storage.Location(r.warehouse+"/"+schema+"/"+name+"/metadata") + "/"
			files, err := r.metadataFiles(entry)
			if len(files) > 0 {
				mu.Lock()
				defer mu.Unlock()
				newest[entry] = files[0]
			}
			return err
		}); err != nil {
			return nil, err
		}
	}
	entries := slices.SortedFunc(maps.Keys(newest), func(a, b rosterEntry) int { return newest[b].Modified.Compare(newest[a].Modified) })
	taken := map[catalog.Ident]bool{}
	for i, entry := range entries {
		entries[i].Metadata = newest[entry].Location
		if plain := (catalog.Ident{Schema: entry.Schema, Name: tableDirectory.FindStringSubmatch(entry.Name)[1]}); !taken[plain] {
			entries[i].Name, taken[plain] = plain.Name, true
		}
	}
	return entries, nil
}
