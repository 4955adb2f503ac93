package supervisor

import (
	"encoding/json"
	"net"
	"os"
	"os/signal"
	"syscall"
)

// The names under which the program is one of this package's two helpers. ps shows them.
const (
	supervisorName = "allot-supervisor"
	launcherName   = "allot-launcher"
)

// The files that a supervisor inherits, after the standard three.
const (
	lockFD = 3 + iota
	socketFD
)

// helperEnv is all the environment that the helpers get: nothing of the user's may reach a process of root's.
var helperEnv = []string{"GOMAXPROCS=2", "GORACE=atexit_sleep_ms=0"}

// init takes the process over if it was started as a helper. Doing so here spares every start the set-up
// of the rest of the program, and runs the launcher on the main thread, which it needs.
func init() {
	switch {
	case len(os.Args) == 2 && os.Args[0] == supervisorName:
		os.Exit(supervise(Dir(os.Args[1])))
	case len(os.Args) == 1 && os.Args[0] == launcherName:
		os.Exit(launch())
	}
}

func supervise(dir Dir) int {
	// Signals are caught, not ignored, because the command would inherit an ignored one.
	shutdown := make(chan os.Signal, 1)
	signal.Notify(shutdown, syscall.SIGTERM)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGPIPE)
	becomeSupervisor()
	syscall.CloseOnExec(lockFD)
	syscall.CloseOnExec(socketFD)
	lock := os.NewFile(lockFD, statusName)
	defer lock.Close()
	listener, err := net.FileListener(os.NewFile(socketFD, socketName))
	if err != nil {
		return 1
	}
	// A server that died while it sent the spec leaves the worker unstarted, for the next one.
	var spec Spec
	if json.NewDecoder(os.Stdin).Decode(&spec) != nil {
		return 1
	}
	spec.Env = append(spec.Env, dir.marker())
	newSupervisor(dir, spec, lock, shutdown).run(listener)
	return 0
}
