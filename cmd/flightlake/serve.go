package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
)

// drainTime is how long calls in progress may go on after a signal.
const drainTime = 20 * time.Second

type serveCommand struct {
	Listen      string        `default:"${address}" help:"Address for Flight SQL."`
	Demo        bool          `help:"Load a small TPC-H sample into the schema tpch, unless that exists."`
	IdleTimeout time.Duration `group:"Access" default:"${idle}" help:"End a login that has been idle this long."`

	Login  login          `embed:""`
	Engine engineSettings `embed:""`
}

func (c *serveCommand) Run(ctx context.Context, std streams) (err error) {
	address, err := net.ResolveTCPAddr("tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if !address.IP.IsLoopback() && c.Login.Password == "" {
		return fmt.Errorf("%s can be reached from other machines, so set a password, as in FLIGHTLAKE_PASSWORD", c.Listen)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()
	config := c.Engine.config(std.err)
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
	server, err := flightsrv.New(lake, flightsrv.Config{
		User: c.Login.User, Password: c.Login.Password, IdleTimeout: c.IdleTimeout, Logger: config.Logger,
	})
	if err != nil {
		return err
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	c.greet(std, lake.Warehouse(), listener.Addr().String())
	select {
	case err = <-served:
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	server.Shutdown(drain)
	return err
}

func (c *serveCommand) greet(std streams, warehouse, address string) {
	url, query := "grpc://"+address, "SHOW ALL TABLES"
	if c.Demo {
		query = "SELECT l_shipmode, count(*) FROM tpch.lineitem GROUP BY ALL"
	}
	flags, arguments := "", ""
	if address != defaultAddress {
		flags = " --url " + url
	}
	if c.Login.Password != "" {
		flags += fmt.Sprintf(" --user %s --password …", c.Login.User)
		arguments = fmt.Sprintf(`, db_kwargs={"username": %q, "password": …}`, c.Login.User)
	}
	fmt.Fprintf(std.out, `flightlake is serving %s at %s

  Shell    flightlake sql%s -c %q
  Python   from adbc_driver_flightsql import dbapi
           conn = dbapi.connect(%[2]q%[5]s, autocommit=True)

Press Ctrl-C to stop.
`, warehouse, url, flags, query, arguments)
}
