package resolve_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

// A catalog that pins each answer on its own can list a table that it does not load.
func TestATableThatIsListedButNotThere(t *testing.T) {
	for name, test := range map[string]struct{ sql, wantErr string }{
		"query":              {"FROM db.other", "no table db.other"},
		"in another case":    {"FROM db.OTHER", "no table db.OTHER"},
		"information_schema": {"SELECT table_name FROM information_schema.tables", ""},
		"drop schema":        {"DROP SCHEMA db CASCADE", "table db.other was dropped by another writer"},
	} {
		t.Run(name, func(t *testing.T) {
			lake := laketest.Open(t, engine.Config{Catalog: "hadoop:"})
			run := func(session *engine.Session, sql string) error {
				_, err := session.Exec(t.Context(), sql)
				return err
			}
			mine, theirs := lake.NewSession(), lake.NewSession()
			require.NoError(t, run(theirs, "CREATE SCHEMA db; CREATE TABLE db.other (id INT)"))
			require.NoError(t, run(mine, "BEGIN; SHOW TABLES FROM db"))
			require.NoError(t, run(theirs, "DROP TABLE db.other PURGE"))

			_, err := laketest.Lines(mine.Query(t.Context(), test.sql))
			if test.wantErr == "" {
				require.NoError(t, err)
			} else {
				require.EqualError(t, err, test.wantErr)
			}
		})
	}
}
