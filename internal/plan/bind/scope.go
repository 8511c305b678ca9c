// Package bind connects the names in a user's query to pruned scans of Iceberg and Delta tables.
//
// DuckDB's catalog holds nothing of the lake. Bind resolves each name itself, and puts a relation
// in its place. Plan then has DuckDB optimize the query with a probe behind each relation, turns the
// filters that reach the probes into lists of files, and redefines the relations to read those.
// The same text then runs, and DuckDB applies every filter again.
package bind

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/parquet/footer"
	"github.com/flightlake/flightlake/internal/plan/inspect"
	"github.com/flightlake/flightlake/internal/sql/gate"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/internal/table/deletes"
	"github.com/flightlake/flightlake/internal/table/delta"
)

// Shared is what all statements of a server have in common.
type Shared struct {
	Gate *gate.Gate
	// Store is for files that are not yet a table's.
	Store   storage.Store
	Layouts *footer.Layouts
	Deletes *deletes.Reader
	Trees   syntax.Trees
	// Scratch is the directory for files that a statement needs only while it runs.
	Scratch string
	// ArrowSchemas are by a time zone and DuckDB's types.
	ArrowSchemas *cache.LRU[*arrow.Schema]
	// HistoryRetention is for how long a new table keeps its snapshots.
	HistoryRetention time.Duration

	deltaLogs *delta.Cache
}

// NewShared returns empty caches.
func NewShared(g *gate.Gate) *Shared {
	return &Shared{
		Gate: g, Layouts: footer.NewLayouts(), Deletes: deletes.NewReader(), Trees: syntax.NewTrees(), deltaLogs: delta.NewCache(),
		ArrowSchemas: cache.NewLRU[*arrow.Schema](cache.Limits{MaxBytes: 2 << 20}),
	}
}

// Scope is what the names in one run of one statement refer to.
type Scope struct {
	*Shared
	// Conn must be in a DuckDB transaction, so that now() is the same when pruning and when running.
	Conn   *duckdb.Conn
	Txn    *commit.Txn
	Params duckdb.Params
	User   auth.User
	// Activity takes the times and counts. It may be nil.
	Activity *activity.Query
	// Defer has a function called at the statement's end, once DuckDB has stopped.
	Defer func(func())
	// System returns a table of the schema sys or sync.
	System func(catalog.Ident) (*inspect.Table, error)
	// Named, if set, may give a meaning to a name of one part, which then goes before a table's.
	Named Names
	// Schema is the current schema.
	Schema   string
	TimeZone string
	// Input is what input() reads, if the statement came with a stream.
	Input *Input
	// Streaming lets a simple query read Input as it arrives, instead of staging it. The statement
	// can then not run again.
	Streaming bool
	// Target is what TargetName refers to.
	Target *Target
	// NoPruning reads every file, to check pruning against.
	NoPruning bool
	// NoConditions says that queries have none that could prune, beyond the Target's filter.
	NoConditions bool
	// ReadOnly says that no commit depends on exactly which rows the statement could have read.
	ReadOnly bool

	// Unguarded lifts the limits on scans, for maintenance and sync.
	Unguarded bool

	// Collated is set once a query has named a collation, which the types of its results do not show.
	Collated bool
	// Peeked is set once the columns of a query have depended on rows, as those of a PIVOT do.
	Peeked bool
	// Explaining says that queries are planned and not run, so that no limit on scans applies.
	Explaining bool
	// Describing says that the parameters' NULLs stand for values not yet known.
	Describing bool

	// views are those being expanded, the outermost first.
	views []catalog.Ident
	// internal maps the names that Stage and Define gave out to what DuckDB knows them by.
	internal   map[string]string
	staged     []string
	deltaReads DeltaReads
	objects    objectReads
	// keysOf has the keys of what transforms have become, by its SQL.
	keysOf map[string][]string
	// scanned has the size of each file that the statement has been allowed to read.
	scanned map[string]int64
	holds   *storage.Holds
	// copies has the paths of regrouped files, by those of the originals.
	copies map[string]string
	// tries is set once a query has had TRY_CAST.
	tries bool
	// takesMax is set once a query, or one that it is a part of, has called max.
	takesMax bool
	// mayListNull is set once a query has had an IN list that could hold NULL.
	mayListNull bool
	// view is set while the query of a view is bound.
	view *viewBinding
	// settings are those that suitSettings has made.
	settings []string
}

func (s *Scope) inUTC() bool { return s.TimeZone == "UTC" }

// holdsToTheEnd keep cached files for as long as the statement runs.
func (s *Scope) holdsToTheEnd() *storage.Holds {
	if s.holds == nil {
		s.holds = new(storage.Holds)
		s.Defer(s.holds.Release)
	}
	return s.holds
}

// Stage runs a planned query once, into a table that spills to disk, and returns that table's name
// and row count. Queries bound in this scope may use the name.
func (s *Scope) Stage(ctx context.Context, query string) (name string, rows int64, err error) {
	name = s.newName()
	rows, err = s.Conn.Stage(ctx, name, query, s.Params)
	s.internal[name], s.staged = name, append(s.staged, name)
	return name, rows, err
}

// Define gives a name to a planned query, for use in queries that are yet to pass the gate.
func (s *Scope) Define(query string) string {
	name := s.newName()
	s.internal[name] = "(" + query + ")"
	return name
}

func (s *Scope) newName() string {
	if s.internal == nil {
		s.internal = map[string]string{}
	}
	return quote.Name(fmt.Sprint(types.Hidden, "rows", len(s.internal)))
}

// Unstage frees the staged tables.
func (s *Scope) Unstage(ctx context.Context) error {
	for _, name := range s.staged {
		if err := s.Conn.Unstage(ctx, name); err != nil {
			return err
		}
	}
	s.internal, s.staged = nil, nil
	return nil
}
