package main

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/alecthomas/kong"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/client"
	"github.com/flightlake/flightlake/s3io"
)

// connection has the settings by which a command reaches a lake.
type connection struct {
	URL    string         `name:"url" placeholder:"grpc://HOST:PORT" help:"Server to use, with grpc+tls:// for TLS (default: grpc://${address}, unless --warehouse is given)."`
	Login  login          `embed:""`
	Token  string         `group:"Access" help:"A JWT, in place of the name and password. Prefer the variable to the flag."`
	TLS    clientTLS      `embed:""`
	Engine engineSettings `embed:""`
}

// server returns the URL to use. It is empty if only a warehouse is named, or only that on the command line.
func (c *connection) server(command *kong.Context) string {
	if c.Engine.Place == (place{}) || c.URL != "" && !typedPlace(command) {
		return cmp.Or(c.URL, "grpc://"+defaultAddress)
	}
	return ""
}

// s3Config is how this process reaches S3, whether or not the lake is on a server.
func (c *connection) s3Config() s3io.Config {
	config := c.Engine.config(io.Discard)
	config.S3.Properties = config.CatalogProperties
	return config.S3
}

func typedPlace(command *kong.Context) bool {
	return typed(command, "warehouse") || typed(command, "catalog")
}

func (c *connection) open(ctx context.Context, std streams, command *kong.Context) (client.Client, error) {
	if typed(command, "url") && typedPlace(command) {
		return nil, errors.New("give --url or --warehouse, not both")
	}
	url := c.server(command)
	if url == "" {
		return client.Open(ctx, c.Engine.config(std.err))
	}
	dial := func() (client.Client, error) {
		return client.Dial(ctx, client.Server{
			URL: url, User: c.Login.User, Password: c.Login.Password, Token: c.Token, TLS: c.TLS.config, Program: "flightlake " + command.Selected().Name,
		})
	}
	lake, err := dial()
	if errors.Is(err, fault.Unidentified) && c.Login.Password == "" && std.interactive() {
		if c.Login.Password, err = askSecret(ctx, std, "Password for "+c.Login.User+": "); err == nil {
			return dial()
		}
	}
	return lake, err
}
