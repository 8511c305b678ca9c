package engine_test

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

func TestASessionThatCannotHaveSparkIsToldWhyAndStaysAsItWas(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	nobody := laketest.Open(t, engine.Config{SparkURL: "sc://" + listener.Addr().String()})
	for message, session := range map[string]*engine.Session{
		"no Spark is configured": laketest.Open(t, engine.Config{}).NewSession(),
		"takes spark: true":      nobody.Connect(engine.User{Name: "root", Role: engine.Admin}, engine.Client{}),
		"cannot be reached":      nobody.NewSession(),
	} {
		_, err := session.Exec(t.Context(), "SET engine = 'spark'; CREATE TABLE t (id INT)")
		require.ErrorContains(t, err, message)
		require.Equal(t, "duckdb", session.Settings()["engine"])

		// A statement keeps the engine that it was parsed for, and so must ask again.
		statements, err := session.Parse(t.Context(), "SET engine = spark; SELECT 1; CREATE TABLE t (id INT); APPLY CHANGES AS SCD1 INTO t USING (SELECT 1 id) WITH (create = true, keys = ['id'])")
		require.NoError(t, err)
		for _, statement := range statements {
			_, err = statement.Exec(t.Context(), nil)
			require.ErrorContains(t, err, message, statement.SQL())
		}
		tables, err := laketest.Lines(session.Query(t.Context(), "SHOW ALL TABLES"))
		require.NoError(t, err)
		require.Empty(t, tables)
	}
	_, err = engine.Open(t.Context(), engine.Config{Warehouse: t.TempDir(), SparkURL: "http://host/;token=hunter2"})
	require.ErrorContains(t, err, "spark_url must be like")
	require.NotContains(t, err.Error(), "hunter2")
}
