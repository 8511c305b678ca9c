package flightsrv_test

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
)

func TestAParameterSentAsAUnionHasItsMembersValue(t *testing.T) {
	members := laketest.Schema("s", arrow.BinaryTypes.String, "i", arrow.PrimitiveTypes.Int64, "f", arrow.PrimitiveTypes.Float64).Fields()
	codes := []arrow.UnionTypeCode{7, 2, 4} // They need not be the members' positions.
	for _, union := range []arrow.DataType{arrow.DenseUnionOf(members, codes), arrow.SparseUnionOf(members, codes)} {
		t.Run(union.Name(), func(t *testing.T) {
			c := laketest.Dial(t, laketest.Start(t, engine.Config{}, flightsrv.Config{}).Address)
			c.Rows("CREATE TABLE t (id BIGINT, v VARCHAR)")
			schema := laketest.Schema("a", union, "b", union)
			write := func(sql string, batches ...string) int64 {
				statement, err := c.Prepare(t.Context(), sql)
				require.NoError(t, err)
				statement.SetRecordReader(laketest.Stream(t, schema, batches...))
				count, err := statement.ExecuteUpdate(t.Context())
				require.NoError(t, err)
				return count
			}
			require.EqualValues(t, 3, write("INSERT INTO t VALUES (?, ?)",
				`[{"a": [2, 9007199254740993], "b": [7, "x"]}, {"a": [7, "2"], "b": [4, 1.5]}]`, `[{"a": [2, 3], "b": [2, null]}]`))
			require.Equal(t, []string{"2|1.5", "3|NULL", "9007199254740993|x"}, c.Rows("FROM t ORDER BY id"))
			require.Equal(t, []string{"1"}, c.Rows(`SELECT count(DISTINCT snapshot_id) FROM "t$history"`))
			require.EqualValues(t, 1, write("UPDATE t SET v = ? WHERE id = ?", `[{"a": [7, "y"], "b": [2, 3]}]`))

			query, err := c.Prepare(t.Context(), "SELECT v, typeof($2) FROM t WHERE id = $1")
			require.NoError(t, err)
			query.SetParameters(laketest.Batch(t, schema, `[{"a": [2, 3], "b": [4, 0.5]}]`))
			require.Equal(t, []string{"y|DOUBLE"}, reader(t, c)(query.Execute(t.Context())))
		})
	}
}
