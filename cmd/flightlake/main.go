// Flightlake is a lakehouse in one binary: an Arrow Flight SQL server over Apache Iceberg tables.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/process"
	"github.com/flightlake/flightlake/internal/base/render"
	"github.com/flightlake/flightlake/internal/duckdb"
)

type commands struct {
	Config string `help:"Read settings from this YAML file." placeholder:"FILE" env:"FLIGHTLAKE_CONFIG"`

	Serve    serveCommand    `cmd:"" help:"Serve a warehouse over Arrow Flight SQL, with a web console."`
	SQL      sqlCommand      `cmd:"" name:"sql" set:"log=warn" help:"Run SQL against a server, or directly against a warehouse."`
	Load     loadCommand     `cmd:"" set:"log=warn" help:"Load CSV, TSV, JSON, Parquet or Arrow files into a table, as one commit."`
	Flow     runCommand      `cmd:"" name:"run" set:"log=warn" help:"Run a flow: queries, transforms and loads, as one commit."`
	Backup   backupCommand   `cmd:"" help:"Copy a warehouse as it is at one moment, also while a server runs."`
	Restore  restoreCommand  `cmd:"" help:"Bring a backup up as a new warehouse."`
	Relocate relocateCommand `cmd:"" help:"Adopt a warehouse that was moved or copied."`
	Recover  recoverCommand  `cmd:"" help:"Rebuild a lost catalog from the tables' files."`
	Settings configCommand   `cmd:"" name:"config" help:"Check the settings, and print those that serve would use."`
	Passwd   passwdCommand   `cmd:"" help:"Print the hash of a password, for the setting users."`
	Health   healthCommand   `cmd:"" help:"Succeed if the server on this machine is ready."`
	Version  versionCommand  `cmd:"" help:"Print the versions of flightlake and its main parts."`
}

const description = `A lakehouse in one binary: Arrow Flight SQL over Apache Iceberg tables.

To begin:

    flightlake serve --demo
    flightlake load trips trips.csv
    flightlake sql`

// streams are a command's standard input, output and error.
type streams struct {
	in       io.Reader
	out, err io.Writer
}

// interactive reports whether a person can be asked.
func (s streams) interactive() bool { return render.TerminalWidth(s.in) > 0 }

// printNotes tells what was assumed about a user's files.
func (s streams) printNotes(notes []string) {
	for _, note := range notes {
		fmt.Fprintln(s.err, "Note:", render.Printable(note))
	}
}

// The exit codes besides zero.
const (
	exitFailure        = 1
	exitUsage          = 2
	exitOutcomeUnknown = 3
	exitInterrupted    = 130
)

// heapFloorBytes are never touched, and so take no memory. They keep the collector from running every few
// megabytes, as it would on a heap that holds little but the Arrow batches passing through.
const heapFloorBytes = 32 << 20

func main() {
	floor := make([]byte, heapFloorBytes)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	status := run(ctx, os.Args[1:], streams{os.Stdin, os.Stdout, os.Stderr})
	runtime.KeepAlive(floor)
	os.Exit(status)
}

func run(ctx context.Context, args []string, std streams) int {
	switch {
	case len(args) == 0:
		args = []string{"--help"}
	case args[0] == "help":
		args = append(args[1:], "--help")
	case args[0] == "--version":
		args = []string{"version"}
	}
	command, err := parseArgs(&commands{}, args, std)
	if err != nil {
		fmt.Fprintln(std.err, "flightlake:", err)
		return exitUsage
	}
	command.BindTo(ctx, (*context.Context)(nil))
	if err = command.Run(std); err == nil {
		return 0
	}
	fmt.Fprintln(std.err, "flightlake:", render.PrintableText(err.Error()))
	switch {
	case errors.Is(err, fault.OutcomeUnknown):
		return exitOutcomeUnknown
	case ctx.Err() != nil:
		return exitInterrupted
	}
	return exitFailure
}

func parseArgs(into *commands, args []string, std streams) (*kong.Context, error) {
	file := &settingsFile{}
	parser, err := kong.New(into, kong.Name("flightlake"), kong.Writers(std.out, std.err), kong.DefaultEnvars("FLIGHTLAKE"),
		kong.Description(description), kong.ConfigureHelp(kong.HelpOptions{Compact: true}), kong.Help(printHelp), kong.Resolvers(file), defaults)
	if err != nil {
		return nil, err
	}
	return parser.Parse(args)
}

// printHelp leaves the engine's tuning to the help of serve, where it would bury a client's own flags.
func printHelp(options kong.HelpOptions, command *kong.Context) error {
	node := command.Selected()
	if node == nil || !slices.Contains([]string{"sql", "load", "run"}, node.Name) {
		return kong.DefaultHelpPrinter(options, command)
	}
	for _, flag := range node.Flags {
		if flag.Group != nil && flag.Name != "warehouse" && flag.Name != "catalog" {
			flag.Hidden = slices.Contains([]string{"Storage", "Resources", "Caches", "S3", "Extensions", "Guards", "Debugging"}, flag.Group.Key)
		}
	}
	if err := kong.DefaultHelpPrinter(options, command); err != nil {
		return err
	}
	_, err := fmt.Fprintln(command.Stdout, "\nWith --warehouse, the engine's flags apply too; flightlake serve --help lists them.")
	return err
}

type versionCommand struct{}

func (versionCommand) Run(std streams) error {
	_, err := fmt.Fprintf(std.out, "flightlake %s\nDuckDB %s\niceberg-go %s\narrow-go %s\n%s %s/%s\n", process.Version(),
		duckdb.Version, process.VersionOf("github.com/apache/iceberg-go"), process.VersionOf("github.com/apache/arrow-go/v18"),
		runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
