package maintain

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/plan/inspect"
)

// hiveNull is how Hive and Spark spell NULL in a path.
const hiveNull = "__HIVE_DEFAULT_PARTITION__"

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

func (a *adoption) readPaths(ctx context.Context) (err error) {
	a.pathValues = map[int]map[string]iceberg.Literal{}
	spec := a.table.Metadata.PartitionSpec()
	for _, field := range spec.Fields() {
		if path := a.table.PathTo(field.SourceID()); path.IsColumn() && field.Transform.Equals(iceberg.IdentityTransform{}) {
			if a.pathValues[field.SourceID()], err = a.parseValues(ctx, a.files, path.Field()); err != nil {
				return fmt.Errorf("in the files' paths: %w", err)
			}
		}
	}
	return nil
}
