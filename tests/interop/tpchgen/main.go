// Tpchgen writes the TPC-H tables at scale factor 1 as Parquet files into a directory, and prints
// each table's layout as JSON.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"github.com/flightlake/flightlake/internal/cli/tpch"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: tpchgen DIR")
	}
	if err := tpch.Generate(context.Background(), os.Args[1], 1); err != nil {
		log.Fatal(err)
	}
	if err := json.NewEncoder(os.Stdout).Encode(tpch.Tables); err != nil {
		log.Fatal(err)
	}
}
