package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"
)

// healthCommand is for a container's health check, where there may be no curl. It takes the server's own settings.
type healthCommand struct {
	HTTP    string `name:"http" default:"${http}" help:"The server's address for HTTP."`
	TLSCert string `name:"tls-cert" placeholder:"FILE" help:"The server's certificate, if it has one."`
}

func (c *healthCommand) Run(ctx context.Context, std streams) error {
	host, port, err := net.SplitHostPort(c.HTTP)
	if err != nil {
		return err
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	scheme := "http"
	if c.TLSCert != "" {
		scheme = "https"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+"://"+net.JoinHostPort(host, port)+"/readyz", nil)
	if err != nil {
		return err
	}
	// The certificate is for the name that others use, and nothing secret is sent.
	prober := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	reply, err := prober.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("the server at %s is not ready: %s", c.HTTP, reply.Status)
	}
	_, err = fmt.Fprintln(std.out, "ready")
	return err
}
