package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/web/httpsrv"
)

// serverSettings are all that serve takes, and config prints.
type serverSettings struct {
	Listen        string        `default:"${address}" help:"Address for Flight SQL."`
	HTTP          string        `name:"http" default:"${http}" help:"Address for the console, the REST catalog, metrics and health checks."`
	HTTPHost      []string      `name:"http-host" placeholder:"NAME" help:"A further DNS name by which clients reach that port. Repeatable."`
	DrainTimeout  time.Duration `default:"20s" help:"How long work in progress may go on after SIGTERM."`
	MaxSessions   int           `group:"Guards" default:"${sessions}" help:"Sessions that can be open at once."`
	IdleTimeout   time.Duration `group:"Guards" default:"${idle}" help:"End a session that has been idle this long."`
	StallTimeout  time.Duration `group:"Guards" default:"${stall}" help:"Cancel a statement whose client neither reads nor sends for this long."`
	TokenLifetime time.Duration `group:"Access" default:"${token}" help:"End a login this long after its start."`

	SyncConninfo string        `group:"Sync" placeholder:"CONNINFO" help:"The PostgreSQL database of the sync group default."`
	SyncInterval time.Duration `group:"Sync" default:"${sync}" help:"Least time between two commits of a source that has few changes."`

	ServerName   string        `group:"Replicas" placeholder:"NAME" help:"This server's name in sys.lease and in errors. By default it is the machine's, with the port."`
	ClusterKey   string        `group:"Replicas" placeholder:"SECRET" help:"A secret that all servers of a lake share. It signs logins and encrypts sync's passwords."`
	LeaseTimeout time.Duration `group:"Replicas" default:"${lease}" help:"How long the server that runs sync and upkeep may be silent before another takes over."`

	Access accessSettings `embed:""`
	TLS    serverTLS      `embed:""`
	Engine engineSettings `embed:""`
}

func (s *serverSettings) resolve(logs io.Writer) (config engine.Config, encryption *tls.Config, err error) {
	config = s.Engine.config(logs)
	config.Sync = &engine.Sync{Conninfo: s.SyncConninfo, Interval: s.SyncInterval}
	config.ServerName, config.ClusterKey, config.LeaseTimeout = s.ServerName, s.ClusterKey, s.LeaseTimeout
	if s.ClusterKey == hidden {
		return config, nil, errors.New("cluster_key: " + hidden + " is what flightlake config prints in its place; give the key itself")
	}
	if err = s.Access.addTo(&config); err == nil {
		config, err = config.Resolved()
	}
	if err == nil {
		encryption, err = s.TLS.config()
	}
	return config, encryption, err
}

func (*serveCommand) Help() string {
	return `Each flag is also a variable, and a key in the file that --config names.

Examples:

    flightlake serve --demo
    flightlake serve --warehouse /srv/lake --listen 0.0.0.0:32010 --memory-limit 16GiB
    flightlake serve --warehouse s3://bucket/lake --catalog postgres://lake@db/lake`
}

type serveCommand struct {
	Demo   bool           `help:"Load a small TPC-H sample into the schema tpch, unless that exists."`
	Server serverSettings `embed:""`
}

// ports are the server's two listeners.
type ports struct {
	flight, http net.Listener
	tls          *tls.Config
}

func (p *ports) open(ctx context.Context, s *serverSettings, log *slog.Logger) (err error) {
	var network net.ListenConfig
	if p.flight, err = network.Listen(ctx, "tcp", s.Listen); err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	// Who starts a second server with only --listen should not have to learn of this port.
	if p.http, err = network.Listen(ctx, "tcp", s.HTTP); errors.Is(err, syscall.EADDRINUSE) && s.HTTP == defaultHTTPAddress {
		log.Warn("the default address for HTTP is in use, so a free port is taken; choose one with --http", "address", s.HTTP)
		p.http, err = network.Listen(ctx, "tcp", "127.0.0.1:0")
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%w; choose another address with --http", err), p.flight.Close())
	}
	return nil
}

func (p *ports) reachFurther() bool {
	return !p.flight.Addr().(*net.TCPAddr).IP.IsLoopback() || !p.http.Addr().(*net.TCPAddr).IP.IsLoopback()
}

const trimInterval = 10 * time.Second

func (c *serveCommand) Run(ctx context.Context, std streams) (err error) {
	config, encryption, err := c.Server.resolve(std.err)
	if err != nil {
		return err
	}
	p := &ports{tls: encryption}
	if err := p.open(ctx, &c.Server, config.Logger); err != nil {
		return err
	}
	defer p.flight.Close()
	defer p.http.Close()
	if c.Server.ServerName == "" {
		machine, _ := os.Hostname() // The port is then all there is.
		config.ServerName = fmt.Sprintf("%s:%d", machine, p.flight.Addr().(*net.TCPAddr).Port)
	}
	var announcePassword func(io.Writer) error
	if p.reachFurther() && len(config.Users) == 0 && config.Issuer == nil {
		if announcePassword, err = c.Server.Access.addGenerated(&config); err != nil {
			return err
		}
	}
	if p.reachFurther() && encryption == nil {
		config.Logger.Warn("passwords and data cross the network unencrypted; set tls_cert and tls_key, or put TLS in front of the server")
	}
	lake, err := engine.Open(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lake.Close()) }()
	if c.Demo {
		if err := loadDemo(ctx, lake); err != nil {
			return fmt.Errorf("load the demo: %w", err)
		}
	}
	if announcePassword != nil {
		if err := announcePassword(std.out); err != nil {
			return err
		}
	}
	return c.serve(ctx, std, lake, p, config.Logger)
}

func (c *serveCommand) serve(ctx context.Context, std streams, lake *engine.Engine, p *ports, log *slog.Logger) (err error) {
	s := &c.Server
	server, err := flightsrv.New(lake, flightsrv.Config{
		TLS: p.tls, TokenLifetime: s.TokenLifetime, IdleTimeout: s.IdleTimeout, StallTimeout: s.StallTimeout,
		MaxSessions: s.MaxSessions, QueueTimeout: s.Engine.QueueTimeout, Logger: log,
	})
	if err != nil {
		return err
	}
	web := httpsrv.New(httpsrv.Config{
		Engine: lake, Ready: server.Ready, Hosts: s.HTTPHost, TLS: p.tls, Logger: log,
		StallTimeout: s.StallTimeout, TokenLifetime: s.TokenLifetime, Sessions: server, Draining: ctx.Done(),
	})
	served := make(chan error, 2)
	go func() { served <- server.Serve(p.flight) }()
	go func() { served <- httpsrv.Serve(web, p.http) }()
	c.greet(std, lake, p)
	for serving, trim := true, time.Tick(trimInterval); serving; {
		select {
		case <-trim:
			duckdb.TrimHeap()
		case err = <-served:
			serving = false
		case <-ctx.Done():
			serving = false
			log.Info("draining", "timeout", s.DrainTimeout)
		}
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.DrainTimeout)
	defer cancel()
	server.Shutdown(drain)
	_ = web.Shutdown(drain) // Close ends what outlasts it.
	return errors.Join(err, web.Close())
}

func (c *serveCommand) greet(std streams, lake *engine.Engine, p *ports) {
	url, web, query := "grpc://"+p.flight.Addr().String(), "http://"+p.http.Addr().String(), "SHOW ALL TABLES"
	if p.tls != nil {
		url, web = "grpc+tls://"+p.flight.Addr().String(), "https://"+p.http.Addr().String()
	}
	if c.Demo {
		query = "SELECT l_shipmode, count(*) FROM tpch.lineitem GROUP BY ALL"
	}
	flags, arguments, properties := "", "", ""
	if url != "grpc://"+defaultAddress {
		flags = " --url " + url
	}
	if !lake.IsOpen() {
		flags += " --user … --password …"
		arguments = `, db_kwargs={"username": …, "password": …}`
	}
	if p.tls == nil {
		properties = "?useEncryption=false"
	}
	fmt.Fprintf(std.out, `flightlake is serving %s at %s

  Console  %[8]s
  Shell    flightlake sql%[3]s -c %[4]q
  Python   from adbc_driver_flightsql import dbapi
           conn = dbapi.connect(%[2]q%[5]s, autocommit=True)
  JDBC     jdbc:arrow-flight-sql://%[6]s/%[7]s
  Iceberg  %[8]s, as a REST catalog
  Metrics  %[8]s/metrics

Press Ctrl-C to stop.
`, lake.Warehouse(), url, flags, query, arguments, p.flight.Addr(), properties, web)
}
