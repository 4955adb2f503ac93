package main

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
)

func TestDemoInATerminalOffersItsDashboard(t *testing.T) {
	scratch := t.TempDir()
	demo := exec.CommandContext(t.Context(), "allot", "demo", "--no-browser")
	demo.Env = append(os.Environ(), "TMPDIR="+scratch)
	terminal, err := pty.Start(demo)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	var base, code string
	for lines := bufio.NewScanner(terminal); code == "" && lines.Scan(); {
		_, link, _ := strings.Cut(strings.TrimSpace(lines.Text()), "dashboard: ")
		base, code, _ = strings.Cut(link, "/#sign-in=")
	}
	go func() { _, _ = io.Copy(io.Discard, terminal) }()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, base+"/sign-in", nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+code)
	if response, err := http.DefaultClient.Do(request); err != nil {
		t.Errorf("the demo's link: %v", err)
	} else if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
		t.Errorf("the demo's link: %s", response.Status)
	}

	if _, err := terminal.WriteString("\x03"); err != nil {
		t.Fatal(err)
	}
	_ = demo.Wait() // Its status depends on whether the story was over.
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("Ctrl-C left %v behind (%v)", left, err)
	}
}
