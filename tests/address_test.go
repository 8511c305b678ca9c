package tests

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/internal/service/address"
)

func addressClient(t *testing.T, config address.Config) *address.Service {
	service, err := address.New(config)
	require.NoError(t, err)
	t.Cleanup(service.Close)
	return service
}

func TestEachAddressIsSentOnceAndGetsAStatus(t *testing.T) {
	server := laketest.StartAddressServer(t)
	results, err := addressClient(t, address.Config(server.Service())).Validate(t.Context(), []address.Address{
		{Lines: []string{"1 Main St", "Flat 2"}, Locality: "Zürich", AdministrativeArea: "zh", PostalCode: "8001", RegionCode: "ch"},
		{Lines: []string{" 1  MAIN st", "", "flat 2"}, Locality: "ZÜRICH ", AdministrativeArea: "ZH", PostalCode: "8001", RegionCode: "CH"},
		{Lines: []string{"2 Mian St"}},
		{Lines: []string{"3 Maybe St"}},
		{Lines: []string{"4 Nowhere"}},
		{Lines: []string{" "}, RegionCode: "US"},
		{Lines: []string{"5 Main St"}, RegionCode: "ZZ"},
		{Locality: "Bern"},
		{Lines: []string{strings.Repeat("é", 281)}},
	}, nil)
	require.NoError(t, err)
	require.Equal(t, address.Result{
		Status: address.Valid, Formatted: "1 MAIN ST, FLAT 2, ZÜRICH, ZH, 8001, CH", Latitude: 37.5, Longitude: -122.25, Located: true,
		Standardized: address.Address{Lines: []string{"1 MAIN ST", "FLAT 2"}, Locality: "ZÜRICH", AdministrativeArea: "ZH", PostalCode: "8001", RegionCode: "CH"},
	}, results[0])
	require.Equal(t, results[0], results[1])
	var others []string
	for _, r := range results[2:] {
		others = append(others, fmt.Sprint(r.Status, "|", r.Message, "|", r.Formatted, "|", r.Located))
	}
	require.Equal(t, []string{
		"corrected|respelled: route|2 MAIN ST, US|true",
		"unconfirmed|unconfirmed: street_number|3 MAYBE ST, US|true",
		"invalid|unconfirmed: route|4 NOWHERE, US|false",
		"invalid|the address is empty||false",
		"error|The region ZZ is not supported.||false",
		"error|The address has no lines.||false",
		"error|The address is longer than 280 characters.||false",
	}, others)
	require.Len(t, server.Requests(), 7)
	for sent, count := range server.Requests() {
		require.Equal(t, 1, count, sent)
	}
}

func TestTroubleWithTheAddressService(t *testing.T) {
	type server = laketest.AddressServer
	for name, c := range map[string]struct {
		arrange  func(*server, *address.Config)
		kind     fault.Kind
		remedy   string
		requests int
	}{
		"throttled":  {func(s *server, _ *address.Config) { s.Fail(12, http.StatusTooManyRequests) }, "", "", 13},
		"flaky":      {func(s *server, _ *address.Config) { s.Fail(3, http.StatusInternalServerError) }, "", "", 4},
		"down":       {func(s *server, _ *address.Config) { s.Fail(1000, http.StatusServiceUnavailable) }, fault.Unavailable, "try later", 10},
		"no quota":   {func(s *server, _ *address.Config) { s.SetQuota(0) }, fault.Exhausted, "raise the quota", 1},
		"wrong key":  {func(_ *server, c *address.Config) { c.Key = "mistyped" }, fault.Denied, "check address_key", 1},
		"wrong path": {func(_ *server, c *address.Config) { c.URL += "/v1" }, fault.Invalid, "check address_url", 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := laketest.StartAddressServer(t)
			config := address.Config(s.Service())
			c.arrange(s, &config)
			results, err := addressClient(t, config).Validate(t.Context(), []address.Address{{Lines: []string{"1 Main St"}}}, nil)
			require.Equal(t, c.requests, s.Requests()["1 Main St"])
			if c.kind == "" {
				require.NoError(t, err)
				require.Equal(t, address.Valid, results[0].Status)
				return
			}
			require.ErrorIs(t, err, c.kind)
			require.ErrorContains(t, err, c.remedy)
			require.NotContains(t, err.Error(), config.Key)
		})
	}
}
