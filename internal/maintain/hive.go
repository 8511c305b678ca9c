package maintain

import (
	"context"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/fault"
	"github.com/flightlake/flightlake/internal/footer"
	"github.com/flightlake/flightlake/internal/gate"
	"github.com/flightlake/flightlake/internal/inspect"
	"github.com/flightlake/flightlake/internal/localio"
	"github.com/flightlake/flightlake/internal/quote"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/internal/types"
)

// hiveNull is how Hive and Spark spell NULL in a path.
const hiveNull = "__HIVE_DEFAULT_PARTITION__"

// external is a Parquet file that is to be adopted.
type external struct {
	path string
	size int64 // Of an object.
	// keys and values come from the directories named key=value on its path.
	keys, values []string
	footer       *footer.Footer
	layout       *footer.Layout
}

// listExternal finds the files under a directory, or those that a pattern matches.
func (r *Runner) listExternal(ctx context.Context, given string) (files []*external, err error) {
	if storage.IsRemote(given) {
		return r.listObjects(given)
	}
	pattern, err := localio.FS{}.LocalPath(given)
	if err != nil {
		return nil, err
	}
	root, roots := pattern, []string{pattern}
	_, statErr := os.Stat(pattern)
	wild := strings.IndexAny(pattern, "*?[")
	if statErr != nil && wild >= 0 {
		root, roots = filepath.Dir(pattern[:wild]+"x"), nil
	}
	if !r.Gate.Allows(root) {
		return nil, gate.NotAllowed(given)
	}
	if roots == nil {
		matches, err := r.Conn.Strings(ctx, "FROM glob("+quote.Text(pattern)+")", nil)
		if err != nil {
			return nil, err
		}
		for _, match := range matches {
			roots = append(roots, match[0].String)
		}
	}
	if info, err := os.Stat(root); err == nil && !info.IsDir() {
		root = filepath.Dir(root)
	}
	for strings.Contains(filepath.Base(root), "=") {
		root = filepath.Dir(root)
	}
	for _, start := range roots {
		if files, err = r.walk(root, start, files); err != nil {
			return nil, err
		}
	}
	if len(files) == 0 {
		return nil, fault.NotFound.Errorf("there is no file at %s", given)
	}
	return files, refuseTableFiles(files)
}

// walk adds the files at or under start. It leaves out only what Hive and Spark hide, such as _SUCCESS.
func (r *Runner) walk(root, start string, files []*external) ([]*external, error) {
	resolved, err := localio.Resolve(start)
	if err != nil || !r.Gate.Allows(resolved) {
		return nil, gate.NotAllowed(start)
	}
	err = filepath.WalkDir(resolved, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fault.NotFound.Errorf("%w", err)
		}
		spelled := start + strings.TrimPrefix(path, resolved)
		below := strings.Split(strings.TrimPrefix(spelled, root), "/")[1:]
		switch {
		case entry.IsDir() || slices.ContainsFunc(below, isHidden):
		case entry.Type()&fs.ModeSymlink != 0:
			if target, err := localio.Resolve(path); err == nil && (localio.Within(path, target) || strings.Count(spelled, "/") > 100) {
				return fault.Invalid.Errorf("%s is a link in a loop", spelled)
			}
			files, err = r.walk(root, spelled, files)
		default:
			files = append(files, newExternal(path, below[:max(len(below)-1, 0)]))
		}
		return err
	})
	return files, err
}

func isHidden(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") && !strings.Contains(name, "=")
}

func inTable(path string) error {
	return fault.Invalid.Errorf("%s belongs to a Delta, Hudi or Iceberg table, whose directory also holds deleted rows; for Iceberg, use register_table", path)
}

// refuseTableFiles refuses files under the directory of a table, some of whose rows may be deleted.
func refuseTableFiles(files []*external) error {
	seen := map[string]bool{}
	for _, file := range files {
		for dir := filepath.Dir(file.path); !seen[dir]; dir = filepath.Dir(dir) {
			seen[dir] = true
			for _, mark := range []string{"metadata/*.metadata.json", "_delta_log", ".hoodie"} {
				if found, _ := fs.Glob(os.DirFS(dir), mark); found != nil { // The only error is for a bad pattern.
					return inTable(file.path)
				}
			}
		}
	}
	return nil
}

func newExternal(path string, dirs []string) *external {
	unescape := func(text string) string {
		if plain, err := url.PathUnescape(text); err == nil && utf8.ValidString(plain) {
			return plain
		}
		return text
	}
	file := &external{path: path}
	for _, dir := range dirs {
		if key, value, ok := strings.Cut(dir, "="); ok && key != "" {
			file.keys, file.values = append(file.keys, unescape(key)), append(file.values, unescape(value))
		}
	}
	return file
}

// isNull also takes DuckDB's spelling, except where that could be text.
func isNull(value string, kind types.Kind) bool {
	return value == hiveNull || kind != types.Varchar && (value == "NULL" || value == "")
}

// inferKey chooses the type of the nth key. A value must read back as it was spelled, so 01 is text.
func inferKey(files []*external, n int) iceberg.Type {
	for _, candidate := range []iceberg.Type{iceberg.Int64Type{}, iceberg.DateType{}} {
		fits, found := true, false
		for _, file := range files {
			if value := file.values[n]; !isNull(value, types.BigInt) {
				literal, err := iceberg.StringLiteral(value).To(candidate)
				fits, found = fits && err == nil && types.ToStored(literal) != nil && types.Text(literal, candidate) == value, true
			}
		}
		if fits && found {
			return candidate
		}
	}
	return iceberg.StringType{}
}

// parseValues casts the texts that the files' paths have for a column. A NULL has no entry.
func (r *Runner) parseValues(ctx context.Context, files []*external, field iceberg.NestedField) (map[string]iceberg.Literal, error) {
	sql, texts := types.Of(field.Type), inspect.Listing{Columns: inspect.Texts("text")}
	values := map[string]iceberg.Literal{}
	for _, file := range files {
		if i := quote.Match(field.Name, file.keys); i >= 0 && !isNull(file.values[i], sql.Kind) {
			texts.Rows = append(texts.Rows, []any{file.values[i]})
		}
	}
	value, err := types.Convert("text", types.Of(iceberg.StringType{}), field, types.Exact)
	if err != nil {
		return nil, err
	}
	rows, err := r.Conn.Strings(ctx, fmt.Sprintf("SELECT text, %s FROM (SELECT DISTINCT text FROM (%s))",
		types.Portable(types.Stored("("+value+")", field.Type), field.Type), texts.SQL()), nil)
	for i := 0; i < len(rows) && err == nil; i++ {
		values[rows[i][0].String], err = types.ParsePortable(rows[i][1].String, field.Type)
	}
	return values, err
}
