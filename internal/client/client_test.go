package client

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"allot.dev/allot/internal/wire"
)

func TestNewReadsAServer(t *testing.T) {
	dir := t.TempDir()
	for server, want := range map[string]string{
		dir:                      filepath.Join(dir, SocketName),
		"unix:///x/allot.sock":   "/x/allot.sock",
		"localhost:7468":         "http://localhost:7468",
		"http://[::1]:7468":      "http://[::1]:7468",
		"https://gpu.invalid":    "https://gpu.invalid",
		"http://gpu.invalid:80":  "in the clear",
		"gpu.invalid:7468":       "in the clear",
		"ftp://gpu.invalid:7468": "not a server",
	} {
		c, err := New(Options{Server: server})
		if (err == nil && c.server != want) || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %+v and %v, want %s", server, c, err, want)
		}
	}
}

func TestLostAnswerIsNotRepeated(t *testing.T) {
	requests := make(chan struct{}, 10)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		requests <- struct{}{}
		panic(http.ErrAbortHandler)
	}))
	defer server.Close()
	for address, sent := range map[string]bool{server.URL: true, filepath.Join(t.TempDir(), SocketName): false} {
		c, err := New(Options{Server: address})
		if err != nil {
			t.Fatal(err)
		}
		_, err = c.Submit(t.Context(), wire.Submission{}, wire.SubmitQuery{})
		if failure, ok := errors.AsType[*Unreachable](err); !ok || failure.Sent != sent {
			t.Errorf("%s: got %v", address, err)
		}
	}
	if len(requests) != 1 {
		t.Errorf("the server got %d requests", len(requests))
	}
}
