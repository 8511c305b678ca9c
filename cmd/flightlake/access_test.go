package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

func TestServersWithOneKeyGenerateOnePassword(t *testing.T) {
	start := func() (*engine.Engine, string) {
		config := engine.Config{Warehouse: t.TempDir(), ClusterKey: "a key that is long enough"}
		announce, err := accessSettings{Login: login{User: "admin"}}.addGenerated(&config)
		require.NoError(t, err)
		var shown strings.Builder
		require.NoError(t, announce(&shown))
		return laketest.Open(t, config), shown.String()
	}
	a, first := start()
	b, second := start()
	require.Equal(t, first, second)
	token := a.Token(engine.Login{User: engine.User{Name: "admin", Role: engine.Admin}, Expires: time.Now().Add(time.Hour)})
	_, err := b.Authenticate(t.Context(), engine.Credentials{Authorization: "Bearer " + token})
	require.NoError(t, err)
}
