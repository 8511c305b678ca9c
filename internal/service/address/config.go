package address

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// The defaults of a Config.
const (
	defaultProvider = "google"
	DefaultRate     = 50
)

// minRate keeps the time between two requests within a Duration.
const minRate = 0.001

// Config says which service to ask.
type Config struct {
	Provider string
	// URL takes the place of the provider's own, and is what comes before the path of its calls.
	URL string
	// Key is a secret, and appears in no error or result.
	Key string
	// Rate is the most requests in a second, over all callers and with the retries.
	Rate float64
}

// Resolved checks a Config, and fills in its defaults.
func (c Config) Resolved() (Config, error) {
	c.Provider, c.Rate = strings.ToLower(cmp.Or(c.Provider, defaultProvider)), cmp.Or(c.Rate, DefaultRate)
	p, found := providers[c.Provider]
	if !found {
		return c, fault.Invalid.Errorf("address_provider: no provider %q; choose from: %s", c.Provider, strings.Join(slices.Sorted(maps.Keys(providers)), ", "))
	}
	c.URL, c.Key = strings.TrimRight(cmp.Or(c.URL, p.defaultURL()), "/"), strings.TrimSpace(c.Key)
	// The URL is shown in errors and by flightlake config, so it may have no place for a secret.
	switch u, err := url.Parse(c.URL); {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "":
		return c, fault.Invalid.Errorf("address_url is not an http or https URL, such as %s", p.defaultURL())
	case u.User != nil || strings.ContainsAny(c.URL, "?#"):
		return c, fault.Invalid.Errorf("address_url cannot have a user, a query or a fragment; give the key as address_key")
	case c.Key == "":
		return c, fault.Invalid.Errorf("the address provider %s needs an API key; set address_key", c.Provider)
	case strings.ContainsFunc(c.Key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return c, fault.Invalid.Errorf("address_key has a space or a character that is not printable ASCII; copy the key again")
	case !(c.Rate >= minRate):
		return c, fault.Invalid.Errorf("address_rate is in requests a second, and must be at least %v", minRate)
	}
	return c, nil
}
