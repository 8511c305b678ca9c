package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/render"
)

const help = `Statements
  CREATE TABLE trips (id BIGINT, at TIMESTAMP, km DOUBLE) PARTITIONED BY (day(at));
  INSERT INTO trips VALUES (1, '2025-03-01 08:00', 4.2);
  SELECT at::DATE, sum(km) FROM trips GROUP BY ALL;
  FROM "trips$snapshots";                    the table's history
  FROM trips AT (TIMESTAMP => now());        the table as it was
  EXPLAIN SCAN FROM trips WHERE at < '2025-01-01';

Commands
  .tables          List tables and views
  .schema TABLE    Show a table's definition
  .format NAME     Print results as table, csv, tsv, json, jsonl, markdown or line
  .maxrows N       Show this many rows of a table; 0 shows all, at their full width
  .timing on|off   Show each statement's time
  .read FILE       Run a script
  .help, .quit

Keys
  Tab completes, Up and Ctrl-R recall, Ctrl-C cancels, Ctrl-D leaves.
  To load a file, run flightlake load TABLE FILE outside this shell.
`

var (
	commands = []string{".tables", ".schema", ".format", ".maxrows", ".timing", ".read", ".help", ".quit"}
	// synonyms are what users of other shells type.
	synonyms = map[string]string{
		".mode": ".format", ".timer": ".timing", ".exit": ".quit", "exit": ".quit", "quit": ".quit", `\q`: ".quit",
		"help": ".help", `\?`: ".help", `\dt`: ".tables", `\d`: ".schema", `\i`: ".read",
	}
	errLeave = errors.New("leave")
)

func isCommand(line string) bool {
	return strings.IndexAny(line, `.\`) == 0 || synonyms[strings.ToLower(strings.TrimSuffix(line, ";"))] != ""
}

func (c *conversation) command(ctx context.Context, line string) error {
	name, argument, _ := strings.Cut(strings.TrimSuffix(line, ";"), " ")
	if name, argument = strings.ToLower(name), strings.TrimSpace(argument); synonyms[name] != "" {
		name = synonyms[name]
	}
	switch number, notOne := strconv.Atoi(argument); {
	case name == ".quit":
		return errLeave
	case name == ".help":
		fmt.Fprint(c.Out, help)
	case name == ".tables", name == ".schema" && argument == "":
		return c.run(ctx, script{sql: "SELECT table_schema, table_name, table_type FROM information_schema.tables ORDER BY ALL"})
	case name == ".schema":
		return c.run(ctx, script{sql: "SHOW CREATE TABLE " + argument})
	case name == ".format" && slices.Contains(render.Formats, argument):
		c.Format = argument
	case name == ".format":
		return fmt.Errorf("the formats are %s", strings.Join(render.Formats, ", "))
	case name == ".maxrows" && notOne == nil && number >= 0:
		c.MaxRows = number
	case name == ".timing" && (argument == "on" || argument == "off"):
		c.Timing = argument == "on"
	case name == ".read" && argument != "":
		content, err := os.ReadFile(strings.Trim(argument, `'"`))
		if err != nil {
			return err
		}
		return c.runFile(ctx, argument, content)
	case slices.Contains(commands, name):
		_, described, _ := strings.Cut(help, name)
		arguments, _, _ := strings.Cut(described, "  ")
		return fmt.Errorf("write %s%s", name, arguments)
	default:
		return fmt.Errorf("no command %s%s", name, cmp.Or(fault.Suggest(name, commands), "; .help lists them"))
	}
	return nil
}
