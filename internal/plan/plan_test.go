package plan_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/laketest/fixture"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/plan/analyze"
	"github.com/flightlake/flightlake/internal/plan/bind"
	"github.com/flightlake/flightlake/internal/plan/prune"
	"github.com/flightlake/flightlake/internal/plan/scan"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// TestPhases runs a script for each phase of a query. Each script's first comment says what it prints.
func TestPhases(t *testing.T) {
	for phase, command := range map[string]func(*fixture.Case, *bind.Query) error{
		"bind": printBound, "analyze": printRequests, "prune": printFileSets, "refine": printRefined, "open": printScans,
	} {
		t.Run(phase, func(t *testing.T) {
			fixture.Run(t, "testdata/"+phase+".txt", map[string]func(*fixture.Case) error{phase: func(c *fixture.Case) error {
				q, err := c.Planner.Bind(c.T.Context(), syntax.UserSQL(c.Input), bind.Options{})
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
			c.Printf("%s", describeTable(scan.Source))
		}
		return nil
	}
	c.Printf("%s", oneLine(q.SQL))
	for _, view := range q.Views {
		c.Printf("view %s: %s", view.Name, oneLine(view.SQL))
	}
	for _, scan := range q.Scans {
		c.Printf("%s: %s", scan.Relation.Name(), describeTable(scan.Source))
	}
	return nil
}

// oneLine drops the spacing that splicing leaves.
func oneLine(sql string) string {
	return strings.NewReplacer(" )", ")", " ,", ",", ". ", ".").Replace(strings.Join(strings.Fields(sql), " "))
}

// describeTable gives a snapshot by its sequence number, since its id is random.
func describeTable(s source.Source) string {
	text := fmt.Sprintf("%s (%s)", s.Name(), strings.Join(types.FieldNames(s.Schema().Fields()), ", "))
	iceberg, ok := s.(source.Iceberg)
	if !ok {
		return fmt.Sprint(text, " at version ", s.Version().ID)
	}
	t := iceberg.Table
	switch head := t.Head(); {
	case head == nil:
		return text + " with no snapshot"
	case !t.IsPast() && t.Branch() != table.MainBranch:
		return fmt.Sprint(text, " at snapshot ", head.SequenceNumber, " on branch ", t.Branch())
	default:
		return fmt.Sprint(text, " at snapshot ", head.SequenceNumber)
	}
}

func printRequests(c *fixture.Case, q *bind.Query) error {
	sets, err := fileSets(c, q) // Only pruning tells whether the ends of a range are worth settling.
	for _, set := range sets {
		c.Printf("%s: %s", set.Source.Name(), set.Filter.Describe(set.Source.Schema()))
	}
	return err
}

func fileSets(c *fixture.Case, q *bind.Query) ([]prune.FileSet, error) {
	require.NoError(c.T, q.FillListings(c.T.Context()))
	requests, err := analyze.Filters(c.T.Context(), c.Statement, q)
	if err != nil {
		return nil, q.RestoreError(err)
	}
	sets, err := prune.Files(c.T.Context(), c.Statement, q, requests)
	for _, set := range sets {
		fixture.SortFiles(set.Files)
	}
	return sets, err
}

func printFileSets(c *fixture.Case, q *bind.Query) error {
	sets, err := fileSets(c, q)
	if err != nil {
		return err
	}
	for _, set := range sets {
		plan := set.Plan
		c.Printf("%s: %d of %d files", set.Source.Name(), len(plan.Files), plan.FilesTotal)
		if c.HasArg("manifests") {
			c.Printf("  from %d of %d manifests", plan.ManifestsRead, plan.ManifestsTotal)
		}
		for _, file := range plan.Files {
			c.Printf("  %s (rows=%d)", fixture.FileName(file.Content), file.Rows)
			for _, deletes := range file.Deletes {
				c.Printf("    less %s", fixture.DeleteName(deletes))
			}
		}
	}
	return nil
}

// printRefined plans a query as a statement does, and runs it.
func printRefined(c *fixture.Case, q *bind.Query) error {
	planned, err := c.Planner.Plan(c.T.Context(), q, plan.ForClient)
	if err != nil {
		return err
	}
	for _, set := range planned.Files {
		c.Printf("%s: %d of %d files, for %s", set.Source.Name(), len(set.Files), set.FilesTotal, set.Filter.Describe(set.Source.Schema()))
	}
	if _, err := c.Conn.Exec(c.T.Context(), planned.SQL, nil); err != nil {
		return err
	}
	for _, row := range c.Rows(planned.SQL) {
		c.Printf("row %s", row)
	}
	return nil
}

var (
	readOptions = regexp.MustCompile(`, hive_partitioning = false, [^)]*`)
	maskNumber  = regexp.MustCompile(`\(\d+(, [^,]+, file_row_number\))`)
)

func printScans(c *fixture.Case, q *bind.Query) error {
	sets, err := fileSets(c, q)
	if err == nil {
		q, sets, err = c.Planner.Scanner.CountFromMetadata(c.T.Context(), q, sets, scan.AllAtOnce)
	}
	if err != nil {
		return err
	}
	var names []string
	for _, set := range sets {
		for _, file := range set.Files {
			names = append(names, strings.TrimPrefix(file.Path, "file://"), fixture.FileName(file.Content))
		}
	}
	queries, _, err := c.Planner.Scanner.Open(c.T.Context(), q, sets, scan.AllAtOnce)
	if err != nil {
		return err
	}
	c.Printf("%s", oneLine(q.SQL))
	for i, sql := range queries {
		sets[i].Relation.Define(sql)
		sql = maskNumber.ReplaceAllString(strings.NewReplacer(names...).Replace(sql), "(mask$1")
		if !c.HasArg("options") {
			sql = readOptions.ReplaceAllString(sql, "")
		}
		c.Printf("%s: %s", q.Scans[i].Relation.Name(), strings.ReplaceAll(oneLine(sql), " UNION ALL ", "\n  UNION ALL "))
	}
	for _, row := range c.Rows(q.SQL) {
		c.Printf("row %s", row)
	}
	return nil
}
