package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"allot.dev/allot/internal/client"
	"allot.dev/allot/internal/model"
)

// Every script finds these in its directory.
var sharedFiles = map[string]string{
	"hold.sh": `# Runs until the file $1 exists, or it is stopped.
echo "holding ${ALLOT_RESTARTS}"
until [ -e "${1:-never}" ]; do sleep 0.1; done
`,
}

type daemonKey struct{}

// TestScripts runs the program as a user would. Beside testscript's own commands, a script has:
//
//	serve [ARG...]          start a server; again after halt, with the same arguments if none are given
//	halt TERM|KILL          stop it, and leave its jobs
//	reload                  send it SIGHUP, and wait until it has said what came of that
//	await REGEXP ARG...     run allot ARG... until its output matches
//	status N ARG...         run allot ARG..., which must exit with N
//	states JOB              print the job's states from the audit log
//	api METHOD PATH [FILE]  print the status and the body of a request
//	keep NAME               put the last stdout in a variable
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", "script"),
		Setup: func(env *testscript.Env) error {
			d, err := newDaemon(env.WorkDir)
			env.Values[daemonKey{}] = d
			env.Setenv("ALLOT_SERVER", d.socket())
			env.Setenv("GORACE", os.Getenv("GORACE"))
			for name, text := range sharedFiles {
				err = errors.Join(err, os.WriteFile(filepath.Join(env.WorkDir, name), []byte(text), 0o644))
			}
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"serve": startServer, "halt": haltServer, "reload": reloadServer,
			"await": await, "status": checkStatus, "states": printStates, "api": callAPI,
			"keep": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
			},
		},
	})
}

func daemonOf(ts *testscript.TestScript) *daemon { return ts.Value(daemonKey{}).(*daemon) }

func startServer(ts *testscript.TestScript, _ bool, args []string) {
	d := daemonOf(ts)
	first := d.process == nil
	if len(args) > 0 {
		d.args = args
	}
	ts.Check(d.start())
	if first {
		ts.Defer(func() { ts.Check(d.close()) })
	}
	info, err := d.client.Info(context.Background())
	ts.Check(err)
	ts.Setenv("URL", info.URL)
	ts.Setenv("ME", string(info.Caller.User))
}

func haltServer(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(daemonOf(ts).stop(map[string]syscall.Signal{"TERM": syscall.SIGTERM, "KILL": syscall.SIGKILL}[args[0]]))
}

func reloadServer(ts *testscript.TestScript, _ bool, _ []string) {
	d := daemonOf(ts)
	before := strings.Count(d.log(), "reloaded")
	ts.Check(d.process.Process.Signal(syscall.SIGHUP))
	if !until(func() bool { return strings.Count(d.log(), "reloaded") > before }) {
		ts.Fatalf("the server did not reload:\n%s", d.log())
	}
}

func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	var output []byte
	if !until(func() bool {
		output, _ = daemonOf(ts).command(args[1:]...).CombinedOutput()
		return pattern.Match(output)
	}) {
		ts.Fatalf("no match in:\n%s\n%s", output, daemonOf(ts).log())
	}
	_, _ = ts.Stdout().Write(output)
}

func checkStatus(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if exit, ok := errors.AsType[*exec.ExitError](ts.Exec("allot", args[1:]...)); ok {
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("it exited with %d", status)
	}
}

func printStates(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(ts.Exec("allot", "audit", "-o", "json", args[0]))
	var states []string
	for line := range strings.Lines(ts.ReadFile("stdout")) {
		var event model.Event
		if ts.Check(json.Unmarshal([]byte(line), &event)); event.State != "" {
			states = append(states, string(event.State))
		}
	}
	fmt.Fprintln(ts.Stdout(), strings.Join(states, ", "))
}

func callAPI(ts *testscript.TestScript, _ bool, args []string) {
	body := ""
	if len(args) > 2 {
		body = ts.ReadFile(args[2])
	}
	request, err := http.NewRequest(args[0], "http://allot"+args[1], strings.NewReader(body))
	ts.Check(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded") // As curl -d sends it.
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return client.AtSocket(daemonOf(ts).socket(), func(address string) (net.Conn, error) { return net.Dial("unix", address) })
	}}
	response, err := transport.RoundTrip(request)
	ts.Check(err)
	defer response.Body.Close()
	fmt.Fprintln(ts.Stdout(), response.Status)
	_, err = io.Copy(ts.Stdout(), response.Body)
	ts.Check(err)
}
