package engine_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/scd"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Open a warehouse, change a table and read it back, with no server.
func Example() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "warehouse"))
	defer os.RemoveAll(dir)
	lake := must(engine.Open(ctx, engine.Config{Warehouse: dir}))
	defer lake.Close()
	session := lake.NewSession()

	must(session.Exec(ctx, "CREATE TABLE users (id BIGINT PRIMARY KEY, city VARCHAR)"))
	result := must(session.Exec(ctx, "INSERT INTO users VALUES (1, ?), (2, ?)", "Oslo", "Lima"))
	fmt.Println(result.RowsInserted, "inserted")

	rows := must(session.Query(ctx, "SELECT city FROM users WHERE id >= ? ORDER BY id", 1))
	defer rows.Release()
	for rows.Next() {
		fmt.Println(rows.RecordBatch().Column(0))
	}
	if rows.Err() != nil {
		fmt.Println(rows.Err())
	}
	// Output:
	// 2 inserted
	// ["Oslo" "Lima"]
}

// Keep every version of a dimension from daily Arrow snapshots.
func ExampleSession_Ingest() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "warehouse"))
	defer os.RemoveAll(dir)
	lake := must(engine.Open(ctx, engine.Config{Warehouse: dir}))
	defer lake.Close()
	session := lake.NewSession()

	schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "city", Type: arrow.BinaryTypes.String}}, nil)
	for _, day := range []struct{ date, users string }{
		{"2025-01-01", `{"id": 1, "city": "Oslo"} {"id": 2, "city": "Lima"}`},
		{"2025-01-02", `{"id": 1, "city": "Kyiv"} {"id": 3, "city": "Pune"}`},
	} {
		users := array.NewJSONReader(strings.NewReader(day.users), schema, array.WithAllocator(memory.DefaultAllocator))
		options := scd.Options{Apply: scd.Snapshot, As: scd.SCD2, Keys: []string{"id"}, EffectiveAt: day.date, Create: true}
		result := must(session.Ingest(ctx, engine.Ingest{Table: "users", Options: options}, users))
		users.Release()
		fmt.Printf("%s: %d new, %d changed, %d gone\n", day.date, result.RowsInserted, result.RowsUpdated, result.RowsDeleted)
	}
	// Output:
	// 2025-01-01: 2 new, 0 changed, 0 gone
	// 2025-01-02: 1 new, 1 changed, 1 gone
}

// Change two tables together, or neither.
func ExampleSession_Begin() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "warehouse"))
	defer os.RemoveAll(dir)
	lake := must(engine.Open(ctx, engine.Config{Warehouse: dir}))
	defer lake.Close()
	session := lake.NewSession()
	must(session.Exec(ctx, "CREATE TABLE inbox AS SELECT range AS id FROM range(10); CREATE TABLE archive (id BIGINT)"))

	if err := session.Begin(); err != nil {
		fmt.Println(err)
	}
	must(session.Exec(ctx, "INSERT INTO archive FROM inbox WHERE id < 4"))
	moved := must(session.Exec(ctx, "DELETE FROM inbox WHERE id < 4"))
	fmt.Println(moved.RowsDeleted, "moved; error:", session.Commit(ctx))
	// Output: 4 moved; error: <nil>
}
