package change

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan"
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
// replaced by one that reads a staged copy. Columns, if given, rename those in the file. Without
// a Debug, a table of the lake or a query, it does nothing.
func (d *Debug) Keep(ctx context.Context, planner *plan.Planner, table *catalog.Table, name string, query *string, columns ...string) error {
	if d == nil || table == nil || *query == "" {
		return nil
	}
	if err := d.begin(table); err != nil {
		return fmt.Errorf("debug_upload_path: %w", err)
	}
	staged, _, err := planner.Stage(ctx, *query)
	if err != nil {
		return err
	}
	*query = "FROM " + staged
	d.files++
	path := filepath.Join(d.dir, fmt.Sprintf("%d-%s.parquet", d.files, name))
	if columns != nil {
		staged += " AS kept(" + quote.Names(columns) + ")"
	}
	_, err = planner.Conn.Exec(ctx, "COPY (FROM "+staged+") TO "+quote.Text(path)+" (FORMAT parquet, COMPRESSION zstd)", nil)
	return err
}

func (d *Debug) begin(table *catalog.Table) error {
	if d.dir != "" {
		return nil
	}
	d.dir = filepath.Join(d.Root, time.Now().UTC().Format("20060102T150405.000000Z-")+uuid.NewString()[:8]+"-"+table.UUID().String())
	description, err := json.MarshalIndent(map[string]any{"statement": d.Statement, "tags": d.Tags}, "", "  ")
	if err == nil {
		err = os.MkdirAll(d.dir, 0o700)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(d.dir, "statement.json"), description, 0o600)
}

// DebugCopies returns the directories under root that writes to a table have left.
func DebugCopies(root string, table *catalog.Table) (dirs []string, err error) {
	entries, err := os.ReadDir(root)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), table.UUID().String()) {
			dirs = append(dirs, filepath.Join(root, entry.Name()))
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return dirs, err
}
