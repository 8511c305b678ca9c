package main

import (
	"fmt"

	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/version"
)

type versionCommand struct{}

func (versionCommand) Run(std streams) error {
	_, err := fmt.Fprintf(std.out, "flightlake %s\nDuckDB %s\niceberg-go %s\narrow-go %s\n", version.Of(version.Module),
		duckdb.Version, version.Of("github.com/apache/iceberg-go"), version.Of("github.com/apache/arrow-go/v18"))
	return err
}
