// Package httpsrv is the server's HTTP port: the console, the REST catalog, metrics and health checks.
//
// A page in a user's browser can reach this port, also on loopback, where it may need no password.
// So a request must name the server by an address or a known name, which a rebound DNS name is not,
// and must not come from another site.
package httpsrv

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/web/console"
)

// Config is what the port serves, and to whom.
type Config struct {
	Engine *engine.Engine
	// Ready returns an error unless the server takes new work.
	Ready func(context.Context) error
	// Hosts are further names by which clients reach the port. Addresses, localhost and the machine's name always work.
	Hosts  []string
	TLS    *tls.Config
	Logger *slog.Logger
	// StallTimeout bounds the console as it does Flight SQL. Zero means the same default.
	StallTimeout time.Duration
	// TokenLifetime ends a login of the console, or a token from /v1/oauth/tokens. Zero means Flight SQL's default.
	TokenLifetime time.Duration
	// Sessions is the server whose pool of sessions the console shares.
	Sessions *flightsrv.Server
	// Draining, if set, is closed once the server takes no new work.
	Draining <-chan struct{}
}

func (c Config) console(door logins) http.Handler {
	return console.Calls(console.Config{
		Engine: c.Engine, Sessions: c.Sessions, TokenLifetime: c.TokenLifetime,
		StallTimeout: cmp.Or(c.StallTimeout, flightsrv.DefaultStallTimeout),
		Authenticate: func(r *http.Request) (engine.Login, error) {
			return door.authenticate(r, r.Header.Get("Authorization"))
		},
		Accepting: func() error {
			select {
			case <-c.Draining:
				return fault.Unavailable.Errorf("the server is shutting down")
			default:
				return nil
			}
		},
	})
}

// New returns a server that has yet to be given its listener.
func New(config Config) *http.Server {
	config.TokenLifetime = cmp.Or(config.TokenLifetime, flightsrv.DefaultTokenLifetime)
	registry := prometheus.NewRegistry()
	registry.MustRegister(config.Engine.Metrics(), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	guarded, door, metrics := http.NewServeMux(), logins{config}, promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	guarded.Handle("GET /metrics", door.require(func(w http.ResponseWriter, r *http.Request, _ engine.User) { metrics.ServeHTTP(w, r) }))
	guarded.Handle("/v1/", door.require(config.Engine.ServeCatalog))
	guarded.HandleFunc("POST /v1/oauth/tokens", door.issueToken)
	guarded.Handle("/console/", config.withCertificate(config.console(door)))
	guarded.Handle("GET /{$}", console.Page())
	guarded.Handle("GET /assets/", console.Page())

	// Probes come under any name, and learn nothing else.
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := config.Ready(r.Context()); err != nil {
			config.Logger.Warn("the server is not ready", "error", err)
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /leasez", func(w http.ResponseWriter, _ *http.Request) {
		if !config.Engine.HoldsLease() {
			http.Error(w, "not the holder", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.Handle("/", config.sameSite(guarded))
	encryption := config.TLS.Clone()
	if config.needsCertificate() {
		encryption.ClientAuth = tls.VerifyClientCertIfGiven // A probe has none.
	}
	return &http.Server{
		Handler: mux, TLSConfig: encryption, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug),
	}
}

// Serve accepts connections until the server is closed, and then returns nil.
func Serve(server *http.Server, listener net.Listener) (err error) {
	if server.TLSConfig != nil {
		err = server.ServeTLS(listener, "", "")
	} else {
		err = server.Serve(listener)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

func (c Config) sameSite(next http.Handler) http.Handler {
	machine, _ := os.Hostname() // Without one, only the other names work.
	known := append([]string{"localhost", machine}, c.Hosts...)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), ".")
		switch {
		case net.ParseIP(host) == nil && !slices.ContainsFunc(known, func(name string) bool { return strings.EqualFold(name, host) }):
			http.Error(w, "this server does not know itself by that name; add it to the setting http_host", http.StatusMisdirectedRequest)
		case crossSite(r) && r.URL.Path != "/": // A link may lead to the page, which is the same for all.
			http.Error(w, "a request from another site is refused", http.StatusForbidden)
		default:
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'")
			next.ServeHTTP(w, r)
		}
	})
}

var origins = http.NewCrossOriginProtection()

// crossSite holds a GET to the standard library's rule for a POST. That lets all GETs pass, and one here can cost work.
func crossSite(r *http.Request) bool {
	strict := *r
	strict.Method = http.MethodPost
	return origins.Check(&strict) != nil
}

func (c Config) needsCertificate() bool {
	return c.TLS != nil && c.TLS.ClientAuth == tls.RequireAndVerifyClientCert
}

// withCertificate demands a client certificate, where one is needed, also of a request that brings a token of the console's.
func (c Config) withCertificate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := c.checkCertificate(r); err != nil {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusForbidden)
			_ = json.NewEncoder(w).Encode(map[string]string{"message": err.Error()}) // The client has left.
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (c Config) checkCertificate(r *http.Request) error {
	if c.needsCertificate() && len(r.TLS.VerifiedChains) == 0 {
		return fault.Denied.Errorf("this server needs a client certificate")
	}
	return nil
}
