package bind_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/laketest/fixture"
	"github.com/flightlake/flightlake/internal/plan/bind"
)

// TestPhases runs a script for each phase of a query. Each script's first comment says what it prints.
func TestPhases(t *testing.T) {
	for phase, command := range map[string]func(*fixture.Case, *bind.Query) error{
		"bind": printBound, "analyze": printRequests, "prune": printFileSets, "open": printScans,
	} {
		t.Run(phase, func(t *testing.T) {
			fixture.Run(t, "testdata/"+phase+".txt", map[string]func(*fixture.Case) error{phase: func(c *fixture.Case) error {
				q, err := c.Scope.Bind(c.T.Context(), c.Input)
				if err != nil {
					return err
				}
				return command(c, q)
			}})
		})
	}
}

func printBound(c *fixture.Case, q *bind.Query) error {
	if c.HasArg("tables") {
		for _, scan := range q.Scans {
			c.Printf("%s", describeTable(scan.Table))
		}
		return nil
	}
	c.Printf("%s", oneLine(q.SQL))
	for _, view := range q.Views() {
		c.Printf("view %s: %s", view[0], oneLine(view[1]))
	}
	for _, scan := range q.Scans {
		c.Printf("%s: %s", scan.Relation(), describeTable(scan.Table))
	}
	return nil
}

// oneLine drops the spacing that splicing leaves.
func oneLine(sql string) string {
	return strings.NewReplacer(" )", ")", " ,", ",", ". ", ".").Replace(strings.Join(strings.Fields(sql), " "))
}

// describeTable gives a snapshot by its sequence number, since its id is random.
func describeTable(t *catalog.Table) string {
	text := fmt.Sprintf("%s (%s)", t.Ident, strings.Join(types.FieldNames(t.Schema.Fields()), ", "))
	switch head := t.Head(); {
	case head == nil:
		return text + " with no snapshot"
	case t.Ident.Schema == "delta":
		return fmt.Sprint(text, " at version ", head.SnapshotID)
	case !t.IsPast() && t.Branch() != table.MainBranch:
		return fmt.Sprint(text, " at snapshot ", head.SequenceNumber, " on branch ", t.Branch())
	default:
		return fmt.Sprint(text, " at snapshot ", head.SequenceNumber)
	}
}

func printRequests(c *fixture.Case, q *bind.Query) error {
	if err := q.Prune(c.T.Context()); err != nil {
		return q.RestoreError(err)
	}
	for _, scan := range q.Scans {
		c.Printf("%s: %s", scan.Table.Ident, scan.Filter.Describe(scan.Table.Schema))
	}
	return nil
}

func printFileSets(c *fixture.Case, q *bind.Query) error {
	if err := q.Prune(c.T.Context()); err != nil {
		return err
	}
	for _, scan := range q.Scans {
		plan := scan.Plan
		c.Printf("%s: %d of %d files", scan.Table.Ident, len(plan.Files), plan.FilesTotal)
		if c.HasArg("manifests") {
			c.Printf("  from %d of %d manifests", plan.ManifestsRead, plan.ManifestsTotal)
		}
		fixture.SortFiles(plan.Files)
		for _, file := range plan.Files {
			c.Printf("  %s (rows=%d)", fixture.FileName(file.Content), file.Rows)
			for _, deletes := range file.Deletes {
				c.Printf("    less %s", fixture.DeleteName(deletes))
			}
		}
	}
	return nil
}

var (
	readOptions = regexp.MustCompile(`, hive_partitioning = false, [^)]*`)
	maskNumber  = regexp.MustCompile(`\(\d+(, [^,]+, file_row_number\))`)
)

func printScans(c *fixture.Case, q *bind.Query) error {
	if err := q.PruneForClient(c.T.Context()); err != nil {
		return err
	}
	var names []string
	for _, scan := range q.Scans {
		fixture.SortFiles(scan.Plan.Files)
		for _, file := range scan.Plan.Files {
			names = append(names, strings.TrimPrefix(file.Path, "file://"), fixture.FileName(file.Content))
		}
	}
	queries, err := q.Open(c.T.Context())
	if err != nil {
		return err
	}
	c.Printf("%s", oneLine(q.SQL))
	for i, sql := range queries {
		sql = maskNumber.ReplaceAllString(strings.NewReplacer(names...).Replace(sql), "(mask$1")
		if !c.HasArg("options") {
			sql = readOptions.ReplaceAllString(sql, "")
		}
		c.Printf("%s: %s", q.Scans[i].Relation(), strings.ReplaceAll(oneLine(sql), " UNION ALL ", "\n  UNION ALL "))
	}
	for _, row := range c.Rows(q.SQL) {
		c.Printf("row %s", row)
	}
	return nil
}
