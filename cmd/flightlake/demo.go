package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/cli/tpch"
	"github.com/flightlake/flightlake/internal/duckdb"
)

// demoScale gives 60,000 line items, and is one for which tpch_answers() has the answers.
const demoScale = 0.01

// loadDemo makes the schema tpch in one transaction, so that it is either whole or absent.
func loadDemo(ctx context.Context, lake *engine.Engine) error {
	session := lake.NewSession()
	defer session.Close()
	if schemas, err := session.Schemas(ctx); err != nil || slices.Contains(schemas, "tpch") {
		return err
	}
	return duckdb.With(duckdb.Config{}, func(generator *duckdb.Conn) error {
		if _, err := generator.Exec(ctx, fmt.Sprintf("CALL dbgen(sf = %v)", demoScale), nil); err != nil {
			return err
		}
		if _, err := session.Exec(ctx, "BEGIN; CREATE SCHEMA tpch"); err != nil {
			return err
		}
		for _, table := range tpch.Tables {
			rows, err := generator.Query(ctx, "FROM "+table.Name, nil)
			if err != nil {
				return err
			}
			_, err = session.Exec(ctx, fmt.Sprintf("CREATE TABLE tpch.%s %s AS FROM input()", table.Name, table.Layout), rows)
			rows.Release()
			if err != nil {
				return err
			}
		}
		return session.Commit(ctx)
	})
}
