package hot

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/process"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/scanplan"
)

// payload writes what a segment holds.
//
// It does so in a database of its own. That one can run at a low priority, and if it fails, as on a full disk,
// no statement is affected. Its memory is set aside from the limit of the database that runs the statements.
type payload struct {
	*build
	*contents
	version *Version
	files   []scanplan.File
	path    string
	// room is the most that the file may take, and bytes what it is expected to.
	room, bytes int64

	thread *process.Thread
	conn   *duckdb.Conn
}

func (p *payload) write(ctx context.Context, k kind) (err error) {
	config := p.Builder
	config.TempDir, config.TempLimit = filepath.Join(filepath.Dir(p.path), "spill"), max(2*p.room, 64<<20)
	// An index is hashed by Go code. At a low priority that would hold up the garbage collector, and so every statement.
	background := !p.urgent && k == rowCopy
	if !p.urgent {
		config.Threads = max(config.Threads/2, 1)
	}
	defer p.DB.Reserve(config.MemoryLimit)()
	p.thread = process.NewThread(background)
	defer p.thread.Close()
	var db *duckdb.DB
	if err := p.thread.Run(func() (err error) { // DuckDB's threads take the priority of the one that starts them.
		db, err = duckdb.Open(config)
		return err
	}); err != nil {
		return err
	}
	defer db.Close()
	if p.conn, err = db.Connect(); err != nil {
		return err
	}
	defer p.conn.Close()
	if k == keyIndex {
		return p.writeIndex(ctx)
	}
	return p.writeCopy(ctx)
}

func (p *payload) exec(ctx context.Context, sql string) (rows int64, err error) {
	err = p.thread.Run(func() (err error) {
		rows, err = p.conn.Exec(ctx, sql, nil)
		return err
	})
	return rows, err
}

// batch is some of the files, as a query.
type batch struct {
	// from and to are places among all the files.
	from, to int
	query    string
	// row is the SQL for a row's number in the segment.
	row string
}

// eachBatch has load store the rows of all the files, and checks the count that it returns against theirs.
func (p *payload) eachBatch(ctx context.Context, fields []iceberg.NestedField, load func(batch) (int64, error)) error {
	for b := (batch{}); b.from < len(p.files); b.from = b.to {
		var bytes, rows int64
		var firsts []string
		for ; b.to < len(p.files) && (bytes == 0 || bytes+p.files[b.to].Bytes <= batchBytes); b.to++ {
			bytes, rows = bytes+p.files[b.to].Bytes, rows+p.files[b.to].Rows
			firsts = append(firsts, strconv.FormatInt(p.Files[b.to].First, 10))
		}
		b.row = fmt.Sprintf("(CAST('[%s]' AS BIGINT[])[%s + 1] + %s)", strings.Join(firsts, ","), types.FileColumn, types.PositionColumn)
		if err := p.version.Read(ctx, slices.Clone(p.files[b.from:b.to]), fields, func(query string, widths []int64) error {
			for i, width := range widths {
				p.Files[b.from+i].Width = width
			}
			b.query = query
			loaded, err := load(b)
			if err == nil && loaded != rows {
				err = fmt.Errorf("the files have %d rows, but their metadata says %d", loaded, rows)
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// checkRoom fails if the file has grown too large, now that it has so many of the data files.
func (p *payload) checkRoom(done int) error {
	info, err := os.Stat(p.path)
	if err != nil {
		return err
	}
	all, written := scanplan.Plan{Files: p.files}, scanplan.Plan{Files: p.files[:done]}
	p.bytes = int64(float64(info.Size()) * float64(all.Bytes()+1) / float64(written.Bytes()+1))
	if info.Size() > p.room {
		return errNoRoom
	}
	return nil
}
