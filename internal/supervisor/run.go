package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// settleTime lets a helper such as tee finish after the command has exited. What is left then gets
	// SIGTERM, and leftoverGrace before it is killed.
	settleTime    = 100 * time.Millisecond
	leftoverGrace = 2 * time.Second
	// shutdownGrace is the grace when the supervisor itself gets SIGTERM, as at a shutdown of the machine.
	shutdownGrace = 80 * time.Second
	// scanEvery is how often the processes are looked at while a worker goes.
	scanEvery = 100 * time.Millisecond
	// abortTime is the most that Spec.Abort delays a kill.
	abortTime = 10 * time.Second
)

// supervisor is the state of the detached process. Only run's goroutine changes it.
type supervisor struct {
	dir      Dir
	spec     Spec
	lock     *os.File
	shutdown <-chan os.Signal
	control  *control
	output   *output
	family   *family
	status   Status

	stop   *Stop
	warnAt time.Time
	// exited is when the main process did.
	exited time.Time
	// noticed are the process groups that have had the notice.
	noticed map[int]bool
	warned  bool
	// aborter runs Spec.Abort, and may until abortBy.
	aborter int
	abortBy time.Time
}

func newSupervisor(dir Dir, spec Spec, lock *os.File, shutdown <-chan os.Signal) *supervisor {
	return &supervisor{dir: dir, spec: spec, lock: lock, shutdown: shutdown, noticed: map[int]bool{}}
}

func (s *supervisor) run(listener net.Listener) {
	s.status = Status{Phase: Starting, Boot: BootID(), Supervisor: os.Getpid()}
	s.control = newControl(s.status)
	child, err := s.start()
	go s.control.serve(listener, s.output)
	if err != nil {
		s.status.Phase, s.status.Message = Refused, err.Error()
	} else {
		s.follow(child)
		s.conclude()
	}
	s.spec.Cgroup.Remove()
	s.record()
}

func (s *supervisor) start() (*child, error) {
	// From here on the worker counts as having run.
	if err := writeStatus(s.lock, s.status); err != nil {
		return nil, err
	}
	output, err := openOutput(s.spec)
	if err != nil {
		return nil, err
	}
	pid, launched, err := spawn(s.spec, output.far)
	output.begin()
	if err != nil {
		return nil, err
	}
	child := &child{launched: launched, exit: make(chan syscall.WaitStatus, 1), childless: make(chan struct{})}
	go child.reap(pid)
	s.output, s.family = output, newFamily(pid)
	s.status.Main = identify(pid)
	_ = writeStatus(s.lock, s.status)
	return child, nil
}

// follow returns when no process of the worker is left.
func (s *supervisor) follow(c *child) {
	launched, exit, childless := c.launched, c.exit, c.childless
	timer := time.NewTimer(time.Hour)
	for launched != nil || exit != nil || childless != nil || s.family.lingers() {
		timer.Reset(s.enforce(time.Now()))
		// A failure to launch explains the exit, so it is taken first.
		exitNow := exit
		if launched != nil {
			exitNow = nil
		}
		select {
		case failure := <-launched:
			launched = nil
			s.began(failure)
		case status := <-exitNow:
			exit, s.exited = nil, time.Now()
			s.exitedWith(status)
		case <-childless:
			childless = nil
		case r := <-s.control.orders:
			s.obey(r)
		case <-s.shutdown:
			s.shutDown()
		case <-timer.C:
		}
	}
}

func (s *supervisor) began(f *failure) {
	switch {
	case f == nil:
		s.status.Phase = Running
		_ = writeStatus(s.lock, s.status)
		s.control.publish(s.status)
	case f.Code == 0:
		s.status.Phase, s.status.Message = Refused, f.Message
	default:
		s.status.Code, s.status.Message = f.Code, f.Message
	}
}

func (s *supervisor) exitedWith(status syscall.WaitStatus) {
	switch {
	case s.status.Phase != Running:
	case status.Signaled():
		s.status.Code = codeSignal + int(status.Signal())
		s.status.Message = "killed by " + unix.SignalName(status.Signal())
	default:
		s.status.Code = status.ExitStatus()
	}
}

func (s *supervisor) obey(r request) {
	switch {
	case r.Limit != nil && (r.Limit.IsZero() || s.spec.Lead <= 0):
		s.warnAt = time.Time{}
	case r.Limit != nil:
		at := r.Limit.Add(-s.spec.Lead)
		// A limit that was put off earns a new warning.
		s.warnAt, s.warned = at, s.warned && !at.After(time.Now())
	case r.Stop == nil || (s.stop == nil && !s.exited.IsZero()):
	case s.stop == nil:
		s.stop, s.status.Lost = r.Stop, r.Stop.Lost
	case r.Stop.KillAt.Before(s.stop.KillAt):
		s.stop.KillAt = r.Stop.KillAt
	}
}

const shutdownMessage = "the machine shut down, or the supervisor got SIGTERM"

// shutDown makes the worker lost, unless it had ended by itself before the signal came to both.
func (s *supervisor) shutDown() {
	if s.stop == nil && (s.exited.IsZero() || time.Since(s.exited) < settleTime) {
		s.stop, s.status.Lost = &Stop{KillAt: time.Now().Add(shutdownGrace), HangUp: true}, shutdownMessage
	}
}

// enforce sends the signals that are due, and returns how soon it must be called again.
// While a worker stops, what its command leaves behind has the rest of the grace to save in.
func (s *supervisor) enforce(now time.Time) time.Duration {
	exited := !s.exited.IsZero()
	switch {
	case s.stop != nil && !now.Before(s.stop.KillAt), s.stop == nil && exited && now.Sub(s.exited) >= leftoverGrace:
		if !s.aborting(now) {
			s.spec.Cgroup.kill()
			s.family.kill()
		}
		return scanEvery
	case exited && (s.stop == nil || s.spec.Contained):
		if now.Sub(s.exited) >= settleTime {
			s.giveNotice(syscall.SIGTERM)
		}
		return scanEvery
	case s.stop != nil:
		if s.status.Phase == Running {
			s.giveNotice(s.spec.Notice)
		}
		return min(scanEvery, s.stop.KillAt.Sub(now))
	case s.warnAt.IsZero() || s.warned || s.status.Phase != Running:
	case now.Before(s.warnAt):
		return min(s.warnAt.Sub(now), s.family.watch())
	default:
		s.warned = true
		_ = syscall.Kill(s.target(s.status.Main.PID), s.spec.Notice)
	}
	return s.family.watch()
}

// aborting starts Spec.Abort, once, and reports whether the kill must still wait for it.
func (s *supervisor) aborting(now time.Time) bool {
	if len(s.spec.Abort) > 0 && s.abortBy.IsZero() {
		s.abortBy = now.Add(abortTime)
		abort := Spec{Command: s.spec.Abort, Dir: "/", Env: s.spec.Env, User: s.spec.User, Cgroup: s.spec.Cgroup}
		if null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0); err == nil {
			defer null.Close()
			s.aborter, _, _ = spawn(abort, null)
		}
	}
	return s.aborter != 0 && now.Before(s.abortBy) && syscall.Kill(s.aborter, 0) == nil
}

// target is whom to signal for a process group: all of it, or of a container runtime's only the leader.
func (s *supervisor) target(group int) int {
	if s.spec.Contained && s.exited.IsZero() {
		return group
	}
	return -group
}

// giveNotice signals, once each, the command's process group, the terminal's foreground, and every group
// whose parent is gone. A launcher that keeps its workers in other groups is left to pass the signal on.
func (s *supervisor) giveNotice(notice syscall.Signal) {
	signal := func(group int) {
		if group <= 1 || s.noticed[group] {
			return
		}
		s.noticed[group] = true
		_ = syscall.Kill(s.target(group), notice)
		if s.spec.Terminal != nil && group == s.status.Main.PID && s.stop != nil && s.stop.HangUp {
			_ = syscall.Kill(s.target(group), syscall.SIGHUP)
		}
		_ = syscall.Kill(-group, syscall.SIGCONT)
	}
	if s.exited.IsZero() {
		if signal(s.status.Main.PID); s.spec.Contained {
			return
		}
		signal(s.output.foreground())
	}
	for _, group := range s.family.orphanedGroups() {
		signal(group)
	}
}

// conclude settles the status of a worker whose processes are gone.
func (s *supervisor) conclude() {
	// At a shutdown both get SIGTERM together, and the command's exit may be seen first.
	if s.stop == nil && s.status.Code == codeSignal+int(syscall.SIGTERM) {
		time.Sleep(settleTime / 2)
	}
	if len(s.shutdown) > 0 {
		s.shutDown()
	}
	s.status.OOMKills = s.spec.Cgroup.oomKills()
	s.output.drain()
	switch {
	case s.status.Phase == Starting:
		s.output.note(s.status.Message)
	case s.status.OOMKills > 0:
		s.output.note(fmt.Sprintf("out of memory: the kernel killed %d of this worker's processes", s.status.OOMKills))
	}
	s.output.close()
	if s.status.Phase != Refused {
		s.status.Phase = Ended
	}
}

// record makes the final status known and durable. A file system that copies on write may refuse even
// to overwrite; the supervisor then stays, and answers from memory, until it can write or is not needed.
func (s *supervisor) record() {
	err := writeStatus(s.lock, s.status)
	s.control.publish(s.status)
	for err != nil || s.lock.Sync() != nil {
		if _, err := os.Stat(string(s.dir)); errors.Is(err, fs.ErrNotExist) {
			return
		}
		time.Sleep(time.Second)
		err = writeStatus(s.lock, s.status)
	}
}
