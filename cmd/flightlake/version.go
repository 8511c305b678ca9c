package main

import (
	"fmt"
	"runtime"

	"github.com/flightlake/flightlake/internal/base/process"
	"github.com/flightlake/flightlake/internal/duckdb"
)

type versionCommand struct{}

func (versionCommand) Run(std streams) error {
	_, err := fmt.Fprintf(std.out, "flightlake %s\nDuckDB %s\niceberg-go %s\narrow-go %s\n%s %s/%s\n", process.Version(),
		duckdb.Version, process.VersionOf("github.com/apache/iceberg-go"), process.VersionOf("github.com/apache/arrow-go/v18"),
		runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
