// Databasesql writes in a transaction and queries, through database/sql.
//
//	go run ./examples/databasesql HOST:PORT
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"strings"

	_ "github.com/apache/arrow-go/v18/arrow/flight/flightsql/driver"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("give the server's HOST:PORT")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, address string) error {
	db, err := sql.Open("flightsql", "flightsql://"+address)
	if err != nil {
		return err
	}
	defer db.Close()
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, "CREATE OR REPLACE TABLE levels (sensor INT, value DOUBLE)"); err != nil {
		return err
	}
	for i, value := range []float64{21, 25, 25} {
		if _, err := tx.ExecContext(ctx, "INSERT INTO levels VALUES (?, ?)", i+1, value); err != nil {
			return err
		}
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	rows, err := db.QueryContext(ctx, "FROM levels WHERE value > ? ORDER BY sensor", 20)
	if err != nil {
		return err
	}
	defer rows.Close()
	var pairs []string
	for rows.Next() {
		var sensor int
		var value float64
		if err := rows.Scan(&sensor, &value); err != nil {
			return err
		}
		pairs = append(pairs, fmt.Sprintf("(%d, %.1f)", sensor, value))
	}
	fmt.Printf("[%s]\n", strings.Join(pairs, ", "))
	return rows.Err()
}
