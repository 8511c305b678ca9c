package engine_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

func TestOtherEnginesAreToldTheStoreOfConfigS3ButNoKey(t *testing.T) {
	store := laketest.StartS3(t, 0)
	config := store.Config(t.TempDir())
	config.CatalogProperties, config.S3.Properties = nil, store.Properties()
	answer := httptest.NewRecorder()
	laketest.Open(t, config).ServeCatalog(answer, httptest.NewRequest(http.MethodGet, "/v1/config", nil), engine.User{Name: "ada", Role: engine.Reader})
	require.Contains(t, answer.Body.String(), store.URL)
	require.NotContains(t, answer.Body.String(), "access-key")
}
