package server

import (
	"crypto/tls"
	"fmt"

	"allot.dev/allot/internal/config"
)

// settings is the server's part of the configuration, with its files read.
type settings struct {
	config.Server
	certificate *tls.Certificate
}

func loadSettings(server config.Server) (*settings, error) {
	s := &settings{Server: server.WithDefaults()}
	if server.TLS != nil {
		certificate, err := tls.LoadX509KeyPair(server.TLS.Cert, server.TLS.Key)
		if err != nil {
			return nil, fmt.Errorf("server.tls: %w; cert and key name PEM files", err)
		}
		s.certificate = &certificate
	}
	return s, nil
}
