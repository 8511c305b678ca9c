package duckdb

import (
	"math/big"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/types"
)

// probe returns a relation over a table with the columns pad and x, the second of the given type.
func probe(t *testing.T, conn *Conn, typeName string) (string, *Probe) {
	t.Helper()
	parsed, err := conn.ParseType(typeName)
	require.NoError(t, err)
	relation := conn.NewRelation("t")
	return relation.Name(), relation.Probe([]types.Column{{Name: "pad", Type: parsed}, {Name: "x", Type: parsed}})
}

func explain(t *testing.T, conn *Conn, query string, params Params) {
	t.Helper()
	_, err := conn.Exec(t.Context(), "EXPLAIN "+query, params)
	require.NoError(t, err)
}

func TestProbeReadsConstantsOfEveryType(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	huge, _ := new(big.Int).SetString("-123456789012345678901234567890", 10)
	for _, c := range []struct {
		typeName, text string
		want           any
	}{
		{"BOOLEAN", "true", true},
		{"INTEGER", "-5", big.NewInt(-5)},
		{"FLOAT", "0.5", 0.5},
		{"DECIMAL(38,2)", "-1234567890123456789012345678.90", huge},
		{"VARCHAR", "é", "é"},
		{"BLOB", `\x00\xFF`, "\x00\xff"},
		{"UUID", "f0000000-0000-0000-0000-000000000001", "\xf0" + string(make([]byte, 14)) + "\x01"},
		{"DATE", "1969-12-31", big.NewInt(-1)},
		{"TIME", "00:00:01", big.NewInt(1e6)},
		{"TIMESTAMP", "1970-01-01 00:00:01", big.NewInt(1e6)},
		{"TIMESTAMPTZ", "1970-01-01 01:00:01+01", big.NewInt(1e6)},
		{"TIMESTAMP_NS", "1970-01-01 00:00:01", big.NewInt(1e9)},
		{"TIMESTAMPTZ_NS", "1970-01-01 00:00:01+00", big.NewInt(1e9)},
		{"INTEGER[]", "[1]", Opaque{}},
	} {
		name, p := probe(t, conn, c.typeName)
		text, err := conn.Text(c.text)
		require.NoError(t, err)
		explain(t, conn, "SELECT 1 FROM "+name+" WHERE t.x >= $1::"+c.typeName, Params{"1": text})
		require.Len(t, p.Scans(), 1)
		require.Len(t, p.Scans()[0], 1, c.typeName)
		filter := p.Scans()[0][0]
		require.Equal(t, []any{GreaterEqual, Column, 1, c.want}, []any{filter.Kind, filter.Children[0].Kind, filter.Children[0].Column, filter.Children[1].Value}, c.typeName)
	}
}

func TestProbeSeesFunctionsAndCasts(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	name, p := probe(t, conn, "VARCHAR")
	explain(t, conn, "FROM "+name+" WHERE x LIKE 'ab%' AND pad::DATE > DATE '2024-01-01'", nil)
	filters := p.Scans()[0]
	require.Len(t, filters, 2)
	require.Equal(t, "prefix", filters[0].Function)
	require.Equal(t, Cast, filters[1].Children[0].Kind)
}

func TestProbeLeavesAVeryLongListUnread(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	name, p := probe(t, conn, "BIGINT")
	explain(t, conn, "FROM "+name+" WHERE x IN range(0, "+strconv.Itoa(2*maxOperands)+", 2) AND pad IN (1, 3, 5)", nil)
	filters := p.Scans()[0]
	require.Equal(t, []any{unread, In, 4}, []any{filters[0].Kind, filters[1].Kind, len(filters[1].Children)})
}

func TestProbeReportsACopyWithoutFilters(t *testing.T) {
	conn := connect(t, open(t, Config{}))
	name, p := probe(t, conn, "INTEGER")
	explain(t, conn, "WITH c AS NOT MATERIALIZED (FROM "+name+") FROM c WHERE x = 1 UNION ALL FROM c", nil)
	require.Contains(t, p.Scans(), []*Expr(nil))
}

func TestARelationCanBeRedefined(t *testing.T) {
	db := open(t, Config{})
	conn := connect(t, db)
	relation := conn.NewRelation("t")
	for _, n := range []string{"1", "2"} {
		relation.Define("SELECT " + n + " AS x")
		require.Equal(t, []string{n}, row(t, conn, "SELECT t.x FROM "+relation.Name(), nil))
	}
	_, err := connect(t, db).Exec(t.Context(), "FROM "+relation.Name(), nil)
	require.ErrorContains(t, err, "no table")
}
