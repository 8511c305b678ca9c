package metastore

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Glue may send an empty page before the last, and ends a list with no token or with an empty one.
func TestGlueListsEveryPage(t *testing.T) {
	const entry = `{"Name": %q, "Parameters": {"table_type": "ICEBERG", "metadata_location": "s3://lake/m.json"}}`
	for _, end := range []string{`null`, `""`} {
		pages := map[string]struct{ entries, next string }{
			"":       {fmt.Sprintf(entry, "a"), `"second"`},
			"second": {"", `"third"`},
			"third":  {fmt.Sprintf(entry, "b"), end},
		}
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var input struct{ NextToken string }
			assert.NoError(t, json.NewDecoder(r.Body).Decode(&input))
			list := map[string]string{"AWSGlue.GetDatabases": "DatabaseList", "AWSGlue.GetTables": "TableList"}[r.Header.Get("X-Amz-Target")]
			page := pages[input.NextToken]
			_, _ = fmt.Fprintf(w, `{%q: [%s], "NextToken": %s}`, list, page.entries, page.next)
		}))
		t.Cleanup(server.Close)
		g := &glueRegistry{client: (*glueClient)(glue.New(glue.Options{Region: "us-east-1", BaseEndpoint: &server.URL}))}

		schemas, err := g.Schemas(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{"a", "b"}, schemas)
		tables, err := g.Tables(t.Context(), "a")
		require.NoError(t, err)
		assert.Equal(t, map[string]bool{"a": false, "b": false}, tables)
	}
}
