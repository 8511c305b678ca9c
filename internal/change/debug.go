package change

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/bind"
	"github.com/flightlake/flightlake/internal/quote"
)

// Debug keeps the intermediate rows of one statement, in a directory of its own under Root.
type Debug struct {
	Root string
	// Statement and Tags go into statement.json, beside the rows.
	Statement string
	Tags      map[string]string

	dir   string
	files int
}

// Keep saves a planned query's rows as Parquet. So that the query still runs only once, it is
// replaced by one that reads a staged copy. Columns, if given, rename those in the file. A nil
// Debug, or an empty query, does nothing.
func (d *Debug) Keep(ctx context.Context, scope *bind.Scope, name string, query *string, columns ...string) error {
	if d == nil || *query == "" {
		return nil
	}
	if err := d.begin(); err != nil {
		return fmt.Errorf("debug_upload_path: %w", err)
	}
	staged, _, err := scope.Stage(ctx, *query)
	if err != nil {
		return err
	}
	*query = "FROM " + staged
	d.files++
	path := filepath.Join(d.dir, fmt.Sprintf("%d-%s.parquet", d.files, name))
	if columns != nil {
		staged += " AS kept(" + quote.Names(columns) + ")"
	}
	_, err = scope.Conn.Exec(ctx, "COPY (FROM "+staged+") TO "+quote.Text(path)+" (FORMAT parquet, COMPRESSION zstd)", nil)
	return err
}

func (d *Debug) begin() error {
	if d.dir != "" {
		return nil
	}
	d.dir = filepath.Join(d.Root, time.Now().UTC().Format("20060102T150405.000000Z-")+uuid.NewString()[:8])
	description, err := json.MarshalIndent(map[string]any{"statement": d.Statement, "tags": d.Tags}, "", "  ")
	if err == nil {
		err = os.MkdirAll(d.dir, 0o700)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(d.dir, "statement.json"), description, 0o600)
}
