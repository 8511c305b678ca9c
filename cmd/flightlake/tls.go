package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
)

// serverTLS encrypts both ports.
type serverTLS struct {
	TLSCert     string `group:"Access" name:"tls-cert" placeholder:"FILE" help:"The server's certificate chain, in PEM. It turns TLS on."`
	TLSKey      string `group:"Access" name:"tls-key" placeholder:"FILE" help:"Its private key."`
	TLSClientCA string `group:"Access" name:"tls-client-ca" placeholder:"FILE" help:"Admit only clients with a certificate from these authorities."`
}

// config returns nil if TLS is off.
func (s serverTLS) config() (*tls.Config, error) {
	if s == (serverTLS{}) {
		return nil, nil
	}
	if s.TLSCert == "" || s.TLSKey == "" {
		return nil, errors.New("TLS needs both tls_cert and tls_key")
	}
	first, err := tls.LoadX509KeyPair(s.TLSCert, s.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("tls_cert and tls_key: %w", err)
	}
	var current atomic.Pointer[tls.Certificate]
	current.Store(&first)
	// Reading the files for each connection picks up a renewal. While they are half replaced, the last good pair serves.
	config := &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if renewed, err := tls.LoadX509KeyPair(s.TLSCert, s.TLSKey); err == nil {
			current.Store(&renewed)
		}
		return current.Load(), nil
	}}
	if s.TLSClientCA != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs, err = authorities("tls_client_ca", s.TLSClientCA)
	}
	return config, err
}

// clientTLS applies to a grpc+tls:// address.
type clientTLS struct {
	TLSCA      string `group:"Access" name:"tls-ca" placeholder:"FILE" help:"Trust these authorities, and not the machine's."`
	ClientCert string `group:"Access" placeholder:"FILE" help:"Certificate to show to the server."`
	ClientKey  string `group:"Access" placeholder:"FILE" help:"Its private key."`
}

func (c clientTLS) config() (config *tls.Config, err error) {
	config = &tls.Config{MinVersion: tls.VersionTLS12}
	if c.ClientCert != "" || c.ClientKey != "" {
		pair, err := tls.LoadX509KeyPair(c.ClientCert, c.ClientKey)
		if err != nil {
			return nil, fmt.Errorf("client_cert and client_key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if c.TLSCA != "" {
		config.RootCAs, err = authorities("tls_ca", c.TLSCA)
	}
	return config, err
}

func authorities(setting, path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s: %s has no certificate in PEM", setting, path)
	}
	return pool, nil
}
