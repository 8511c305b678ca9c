package engine

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/internal/exec/dml"
	"github.com/flightlake/flightlake/internal/service/spark"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/scd"
)

// IngestMode says what an ingest does about its table.
type IngestMode int

const (
	// Append adds to a table that exists.
	Append IngestMode = iota
	// Create makes a table that does not exist, with the stream's columns.
	Create
	// CreateOrAppend does whichever of those applies.
	CreateOrAppend
	// Replace is Create, but it takes the place of a table that exists, and keeps its history.
	Replace
	// ReplaceExisting is Replace for a table that must exist.
	ReplaceExisting
	// Overwrite is CreateOrAppend, but it removes the rows that the table has. The table keeps its columns, key,
	// partitioning and properties. The setting on_empty_source guards it.
	Overwrite
)

// Ingest describes a bulk load.
type Ingest struct {
	// Schema is the session's current one if empty. Neither name is SQL, so neither is quoted.
	Schema, Table string
	Temporary     bool
	Mode          IngestMode
	// Options make the load a merge if their Apply is set.
	Options scd.Options
}

// Ingest writes an Arrow stream to a table as one commit, binding columns by name. The caller still
// owns rows. If they have a method Interrupt(), that is called once the write is over or cancelled,
// and should make a Next that waits return; otherwise the write waits for it.
func (s *Session) Ingest(ctx context.Context, ingest Ingest, rows array.RecordReader) (result Result, err error) {
	node := &dml.Ingest{
		Table: syntax.Name{ingest.Table}, Temporary: ingest.Temporary, Options: ingest.Options,
		Create:  ingest.Mode == Create || ingest.Mode == CreateOrAppend || ingest.Mode == Replace || ingest.Mode == Overwrite,
		Append:  ingest.Mode == Append || ingest.Mode == CreateOrAppend || ingest.Mode == Overwrite,
		Replace: ingest.Mode == Replace || ingest.Mode == ReplaceExisting,
	}
	if ingest.Mode == Overwrite {
		node.ReplaceWhere = "true"
	}
	if ingest.Schema != "" {
		node.Table = syntax.Name{ingest.Schema, ingest.Table}
	}
	err = s.with(ctx, func(c *call) error {
		text, h := "ingest into "+node.Table.String(), changes(node, (*dml.Runner).Ingest, nil)
		if c.settings.onSpark && node.Options.Apply != "" { // In a plain ingest, Spark could only add a hop.
			h.writeAlone = mergeOnSpark(node, spark.Ingest)
		}
		outcome, err := c.writeStatement(syntax.Statement{SQL: text, Shown: text, Inputs: 1}, h, rows)
		result = outcome.Result
		return err
	})
	return result, err
}
