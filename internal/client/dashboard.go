package client

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"

	"allot.dev/allot/internal/wire"
)

// DashboardLink returns a link that signs the caller in to the dashboard, once.
func (c *Client) DashboardLink(ctx context.Context, request wire.SignInRequest) (string, error) {
	base := c.base
	if c.local {
		info, err := c.Info(ctx)
		if err != nil {
			return "", err
		}
		if info.URL == "" {
			return "", errors.New("the server listens only on its socket, which no browser can reach; start it without --listen off")
		}
		base = reachable(info.URL)
	}
	signIn, err := callWith[wire.SignIn](ctx, c, http.MethodPost, "/v1/sign-ins", request)
	if err != nil {
		return "", err
	}
	return base + "/#sign-in=" + signIn.Code, nil
}

// reachable names this machine in the URL of a server that listens on all its addresses.
func reachable(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || !net.ParseIP(parsed.Hostname()).IsUnspecified() {
		return address
	}
	host, err := os.Hostname()
	if err != nil {
		host = "localhost"
	}
	parsed.Host = net.JoinHostPort(host, parsed.Port())
	return parsed.String()
}
