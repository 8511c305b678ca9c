package external

// DuckDB reads only local files. So each call that names objects gets a directory in the scratch space, with a
// link to the cache's copy of each object: s3://bucket/day=1/a.csv becomes DIRECTORY/s3/bucket/day=1/a.csv. The
// link keeps the object's name, from which DuckDB takes the compression and the hive partitions. Where DuckDB
// shows a path, in a column or an error, it is turned back into the location.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/sql/gate"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/storage"
)

const (
	linkDirPrefix = "$objects"
	// locationMacro turns a link's path into its object's location, and leaves any other value as it is.
	locationMacro = `"$location"`
)

// object is a version of an object, with its place in the cache.
type object struct {
	storage.Object
	copy *storage.Copy
}

func readsObjects(call syntax.Call) bool {
	return call.Name != gate.DeltaScan && slices.ContainsFunc(call.Paths, storage.IsRemote)
}

func namesObjects(ref syntax.TableRef) bool {
	return ref.Literal && storage.IsRemote(ref.Name.String())
}

// LinkObjects rewrites a gated query to read links in the place of objects, and returns the new text with its tree.
func (r *Rewriter) LinkObjects(ctx context.Context, sql string, tree *syntax.Tree) (string, *syntax.Tree, error) {
	if !slices.ContainsFunc(tree.Calls, readsObjects) && !slices.ContainsFunc(tree.Tables, namesObjects) {
		return sql, tree, nil
	}
	if err := r.showLocations(ctx); err != nil {
		return "", nil, err
	}
	var edits []syntax.Edit
	hasHiddenName := false
	for _, ref := range tree.Tables {
		if !namesObjects(ref) {
			continue
		}
		paths, err := r.linkObjects(ctx, syntax.Call{Name: "read_" + syntax.FormatOf(ref.Name.String()), Paths: []string{ref.Name.String()}})
		if err != nil {
			return "", nil, err
		}
		edits, hasHiddenName = append(edits, syntax.Edit{Start: ref.Start, End: ref.End, Text: paths[0]}), true
	}
	for _, call := range tree.Calls {
		if !readsObjects(call) {
			continue
		}
		text, err := r.callOnLinks(ctx, call)
		if err != nil {
			return "", nil, err
		}
		if column := pathColumn(call); column == "" {
			hasHiddenName = true
		} else {
			text = fmt.Sprintf("(SELECT * REPLACE (%s(%s) AS %[2]s) FROM %s)", locationMacro, quote.Name(column), text)
			if !call.Aliased {
				text += " AS " + quote.Name(call.Name)
			}
		}
		edits = append(edits, syntax.Edit{Start: call.Start, End: call.End, Text: text})
	}
	if hasHiddenName {
		if tree.JoinsOnFileName {
			return "", nil, fault.Unsupported.Errorf("to join objects with USING (filename), read them with filename = true")
		}
		edits = append(edits, r.locateFileNames(sql, tree)...)
	}
	sql = syntax.Splice(sql, edits)
	tree, err := r.Trees.Parse(ctx, r.Conn, sql)
	return sql, tree, err
}

// locateFileNames converts the hidden column filename where it is used, since a subquery cannot keep a column out of *.
func (r *Rewriter) locateFileNames(sql string, tree *syntax.Tree) (edits []syntax.Edit) {
	for _, ref := range tree.FileNames {
		if slices.ContainsFunc(tree.Calls, func(call syntax.Call) bool {
			return call.Paths != nil && call.Start < ref.Start && ref.Start < call.End
		}) {
			continue // It is the option of that name.
		}
		text := locationMacro + "(" + sql[ref.Start:ref.End] + ")"
		r.Originals = append(r.Originals, locationMacro+"("+ref.Name.String()+")", ref.Name.String())
		if ref.Names {
			text += " AS " + quote.Name(ref.Name[len(ref.Name)-1])
		}
		edits = append(edits, syntax.Edit{Start: ref.Start, End: ref.End, Text: text})
	}
	return edits
}

// showLocations prepares the connection to show locations in the place of links' paths.
func (f *Files) showLocations(ctx context.Context) error {
	if strings.ContainsAny(f.Scratch, "=*?[") {
		return fault.Unsupported.Errorf("objects cannot be read while data_dir has =, *, ? or [ in its path, which would pass for a hive partition or a pattern")
	}
	link := regexp.MustCompile(regexp.QuoteMeta(filepath.Join(f.Scratch, linkDirPrefix)) + `\d+/([^/]+)/`)
	f.Conn.RestorePaths = func(text string) string { return link.ReplaceAllString(text, "$1://") }
	_, err := f.Conn.Exec(ctx, fmt.Sprintf(`CREATE TEMP MACRO IF NOT EXISTS %s(path VARCHAR) AS regexp_replace(path, %s, '\1://'), (other) AS other`,
		locationMacro, quote.Text(link.String())), nil)
	return err
}

// pathColumn returns the column in which a call shows its files' paths, or "" if * has none.
func pathColumn(call syntax.Call) string {
	switch call.Name {
	case "glob":
		return "file"
	case "sniff_csv":
		return "Prompt"
	case "read_text", "read_blob":
		return "filename"
	case "parquet_metadata", "parquet_schema", "parquet_file_metadata", "parquet_kv_metadata":
		return "file_name"
	}
	for _, argument := range call.Arguments {
		if argument.Name != "filename" || strings.EqualFold(argument.Value, "false") || argument.Value == "0" {
			continue
		}
		if name, isText := strings.CutPrefix(argument.Value, "'"); isText {
			return strings.ReplaceAll(strings.TrimSuffix(name, "'"), "''", "'")
		}
		return "filename"
	}
	return ""
}

// callOnLinks returns a call with links in the place of its objects, of which DuckDB can then read enough to bind it.
func (r *Rewriter) callOnLinks(ctx context.Context, call syntax.Call) (string, error) {
	if call.End == 0 {
		return "", call.ErrUnreadable()
	}
	paths, err := r.linkObjects(ctx, call)
	if err != nil {
		return "", err
	}
	return syntax.ReaderCall(call.Name, paths, call.Options()), nil
}

// linkObjects links what a call's patterns match, and returns the patterns as SQL, each now for its links.
func (r *Rewriter) linkObjects(ctx context.Context, call syntax.Call) (patterns []string, _ error) {
	dir, err := os.MkdirTemp(r.Scratch, linkDirPrefix)
	if err != nil {
		return nil, err
	}
	r.Defer(func() { _ = os.RemoveAll(dir) }) // What stays goes with the scratch directory.
	opened := len(r.Partial)
	for _, pattern := range call.Paths {
		if !storage.IsRemote(pattern) {
			patterns = append(patterns, quote.Text(pattern))
			continue
		}
		written := pattern
		if pattern, err = storage.Resolve(pattern); err != nil {
			return nil, err
		}
		if strings.HasSuffix(pattern, "/**") { // As the last part, it would pass over links.
			pattern += "/*"
		}
		objects, err := r.findObjects(ctx, call.Name, pattern)
		if err == nil && len(objects) == 0 && !gate.TakesNoFiles(call) {
			err = gate.NoMatch(written)
		}
		if err == nil {
			err = r.openObjects(ctx, call, objects)
		}
		for i := 0; err == nil && i < len(objects); i++ {
			err = objects[i].link(linkPath(dir, objects[i].Location), call.Name == "glob")
		}
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, quote.Text(linkPath(dir, pattern)))
	}
	if column := pathColumn(call); column == "" || column == "filename" {
		text := syntax.ReaderCall(call.Name, patterns, call.Options())
		for i := opened; i < len(r.Partial); i++ {
			r.Partial[i].call = text
		}
	}
	return patterns, nil
}

func linkPath(dir, location string) string {
	return dir + "/" + strings.Replace(location, "://", "/", 1)
}

// link makes the object's link or, if only its name is wanted, an empty file.
func (o *object) link(path string, nameOnly bool) error {
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil && nameOnly {
		err = os.WriteFile(path, nil, 0o600)
	} else if err == nil {
		err = os.Symlink(o.copy.Path(), path)
	}
	if info, statErr := os.Lstat(path); err == nil || errors.Is(err, fs.ErrExist) && statErr == nil && !info.IsDir() { // Two patterns may match it.
		return nil
	}
	return fmt.Errorf("cannot read %s as a file of that name: %w", o.Location, errors.Unwrap(err))
}

// findObjects returns what a pattern matches. As on a disk, a reader takes a directory for the files of its format in it.
func (f *Files) findObjects(ctx context.Context, function, pattern string) (objects []*object, err error) {
	if _, name, _ := strings.Cut(pattern, "://"); strings.Contains(name, "/") { // A bucket is no object.
		objects, err = f.globObjects(ctx, pattern)
	}
	for _, format := range []string{"parquet", "csv", "json"} {
		if err == nil && len(objects) == 0 && strings.Contains(function, format) && !strings.ContainsAny(pattern, "*?[") {
			return f.globObjects(ctx, pattern+"/**/*."+format)
		}
	}
	return objects, err
}

func (f *Files) globObjects(ctx context.Context, pattern string) ([]*object, error) {
	if known, ok := f.objects[pattern]; ok {
		return known, nil
	}
	if f.objects == nil {
		f.objects, f.holds = map[string][]*object{}, f.NewHolds()
	}
	found, err := f.Store.Glob(ctx, pattern)
	if err != nil {
		return nil, err
	}
	objects := make([]*object, len(found))
	for i, version := range found {
		if _, _, err := storage.Identify(version.Location); err != nil { // A key with .. would lead its link out of the directory.
			return nil, err
		}
		objects[i] = &object{Object: version}
		if objects[i].copy, err = f.holds.AddVersion(f.Store, version); err != nil {
			return nil, err
		}
	}
	f.objects[pattern] = objects
	return objects, nil
}

// openObjects downloads objects, but only the footers of large Parquet files, whose columns wait for the plan.
func (r *Rewriter) openObjects(ctx context.Context, call syntax.Call, objects []*object) error {
	if call.Name == "glob" {
		return nil
	}
	// The plan would not show columns by the names that they have in the file.
	renames := call.RenamesColumns || slices.ContainsFunc(call.Arguments, func(o syntax.Option) bool { return o.Name == "schema" })
	partial := make([]PartialObject, len(objects))
	err := parallel.Within(ctx, parallel.Requests, objects, func(ctx context.Context, i int, o *object) (err error) {
		if strings.Contains(call.Name, "parquet") && !renames && !r.Store.IsSmall(o.Size) {
			if partial[i], err = r.openParquetObject(ctx, o); err != nil || partial[i].chunks != nil {
				return err
			}
		}
		if err := o.copy.Fetch(ctx, nil); err != nil {
			return err
		}
		return os.Chtimes(o.copy.Path(), o.Modified, o.Modified) // read_text and read_blob show it.
	})
	if readsParquet(call.Name) {
		r.Conn.SuspectWideRows() // A footer alone may not tell.
		r.Partial = append(r.Partial, slices.DeleteFunc(partial, func(p PartialObject) bool { return p.chunks == nil })...)
	}
	return err
}
