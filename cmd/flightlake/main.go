// Flightlake is a lakehouse in one binary: an Arrow Flight SQL server over Apache Iceberg tables.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
)

type commands struct {
	Config string `help:"Read settings from this YAML file." placeholder:"FILE" env:"FLIGHTLAKE_CONFIG"`

	Serve    serveCommand    `cmd:"" help:"Serve a warehouse over Arrow Flight SQL."`
	SQL      sqlCommand      `cmd:"" name:"sql" set:"log=warn" help:"Run SQL against a server, or directly against a warehouse."`
	Backup   backupCommand   `cmd:"" help:"Copy a warehouse as it is at one moment, also while a server runs."`
	Restore  restoreCommand  `cmd:"" help:"Bring a backup up as a new warehouse."`
	Relocate relocateCommand `cmd:"" help:"Adopt a warehouse that was moved or copied."`
	Settings configCommand   `cmd:"" name:"config" help:"Check the settings, and print those that serve would use."`
	Passwd   passwdCommand   `cmd:"" help:"Print the hash of a password, for the setting users."`
	Version  versionCommand  `cmd:"" help:"Print the versions of flightlake and its main parts."`
}

// streams are a command's standard input, output and error.
type streams struct {
	in       io.Reader
	out, err io.Writer
}

// The exit codes besides zero.
const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	os.Exit(run(ctx, os.Args[1:], streams{os.Stdin, os.Stdout, os.Stderr}))
}

func run(ctx context.Context, args []string, std streams) int {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parseArgs(&commands{}, args, std)
	if err != nil {
		fmt.Fprintln(std.err, "flightlake:", err)
		return exitUsage
	}
	command.BindTo(ctx, (*context.Context)(nil))
	if err := command.Run(std); err != nil {
		fmt.Fprintln(std.err, "flightlake:", err)
		return exitFailure
	}
	return 0
}

func parseArgs(into *commands, args []string, std streams) (*kong.Context, error) {
	file := &settingsFile{}
	parser, err := kong.New(into, kong.Name("flightlake"), kong.Writers(std.out, std.err), kong.DefaultEnvars("FLIGHTLAKE"),
		kong.Description("A lakehouse in one binary: Arrow Flight SQL over Apache Iceberg tables."), kong.Resolvers(file), defaults)
	if err != nil {
		return nil, err
	}
	return parser.Parse(args)
}
