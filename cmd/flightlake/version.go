package main

import (
	"fmt"
	"runtime"

	"github.com/flightlake/flightlake/internal/base/version"
	"github.com/flightlake/flightlake/internal/duckdb"
)

type versionCommand struct{}

func (versionCommand) Run(std streams) error {
	_, err := fmt.Fprintf(std.out, "flightlake %s\nDuckDB %s\niceberg-go %s\narrow-go %s\n%s %s/%s\n", version.Own(),
		duckdb.Version, version.Of("github.com/apache/iceberg-go"), version.Of("github.com/apache/arrow-go/v18"),
		runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
