// Flightsql loads a table and merges an Arrow stream into it, with arrow-go's client.
//
//	go run ./examples/flightsql HOST:PORT
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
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
	client, err := flightsql.NewClientCtx(ctx, address, nil, nil, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := client.ExecuteUpdate(ctx, "CREATE OR REPLACE TABLE levels AS FROM (VALUES (1, 21::DOUBLE), (2, 21)) AS v (sensor, value)"); err != nil {
		return err
	}
	if err := upsert(ctx, client); err != nil {
		return err
	}
	info, err := client.Execute(ctx, "FROM levels ORDER BY sensor")
	if err != nil {
		return err
	}
	rows, err := client.DoGet(ctx, info.Endpoint[0].Ticket)
	if err != nil {
		return err
	}
	defer rows.Release()
	var pairs []string
	for rows.Next() {
		sensors, values := rows.RecordBatch().Column(0).(*array.Int32), rows.RecordBatch().Column(1).(*array.Float64)
		for i := range sensors.Len() {
			pairs = append(pairs, fmt.Sprintf("(%d, %.1f)", sensors.Value(i), values.Value(i)))
		}
	}
	fmt.Printf("[%s]\n", strings.Join(pairs, ", "))
	return rows.Err()
}

func upsert(ctx context.Context, client *flightsql.Client) error {
	schema := arrow.NewSchema([]arrow.Field{{Name: "sensor", Type: arrow.PrimitiveTypes.Int32}, {Name: "value", Type: arrow.PrimitiveTypes.Float64}}, nil)
	changes := array.NewJSONReader(strings.NewReader(`{"sensor": 2, "value": 25} {"sensor": 3, "value": 25}`), schema)
	defer changes.Release()
	_, err := client.ExecuteIngest(ctx, changes, &flightsql.ExecuteIngestOpts{
		Table:                  "levels",
		TableDefinitionOptions: &flightsql.TableDefinitionOptions{IfExists: flightsql.TableDefinitionOptionsTableExistsOptionAppend},
		Options:                map[string]string{"apply": "changes", "as": "scd1", "keys": "sensor"},
	})
	return err
}
