package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"allot.dev/allot/internal/client"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/wire"
)

// patience is how long a command that waits or follows tries to reach a server that went away.
const patience = 5 * time.Minute

// session is one command's dealings with a server.
type session struct {
	*client.Client
	ctx      context.Context
	in       io.Reader
	out, err io.Writer
	// saying keeps the lines of several goroutines apart.
	saying *sync.Mutex
}

// remote makes cmd call a server.
func remote(cmd *cobra.Command, run func(s *session, args []string) error) *cobra.Command {
	cmd.Flags().String("server", "", "the server's socket or URL (default $ALLOT_SERVER, else your own, else "+client.SystemSocket+")")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := connect(cmd)
		if err != nil {
			return err
		}
		defer s.Close()
		return withExitCode(run(s, args))
	}
	return cmd
}

func connect(cmd *cobra.Command) (*session, error) {
	options := client.FromEnvironment()
	if server, _ := cmd.Flags().GetString("server"); server != "" {
		options.Server = server
	}
	c, err := client.New(options)
	if err != nil {
		return nil, badInput(err)
	}
	return &session{c, cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr(), new(sync.Mutex)}, nil
}

func withExitCode(err error) error {
	switch {
	case errors.As(err, new(*exitError)):
		return err
	case client.Passing(err):
		return &exitError{exitNoServer, err}
	case hasStatus(err, http.StatusBadRequest):
		return badInput(err)
	}
	return err
}

func hasStatus(err error, status int) bool {
	failure, ok := errors.AsType[*wire.Error](err)
	return ok && failure.Status == status
}

// say writes one line for the person, on stderr.
func (s *session) say(format string, args ...any) {
	s.saying.Lock()
	defer s.saying.Unlock()
	fmt.Fprintln(s.err, plain(fmt.Sprintf(format, args...)))
}

// with returns the session under another context.
func (s *session) with(ctx context.Context) *session {
	changed := *s
	changed.ctx = ctx
	return &changed
}

// persist repeats a call that is safe to repeat while the server is away, as it is during an upgrade.
func (s *session) persist(call func() error) error {
	var lost time.Time
	for {
		began := time.Now()
		err := call()
		if !client.Passing(err) {
			return err
		}
		// A call that lasted had got through, unless it was still trying to connect.
		if timeout, ok := errors.AsType[timeoutError](err); lost.IsZero() || (time.Since(began) > time.Second && (!ok || !timeout.Timeout())) {
			lost = time.Now()
		} else if time.Since(lost) > patience {
			return err
		}
		select {
		case <-time.After(min(50*time.Millisecond+time.Since(lost)/4, 2*time.Second)):
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	}
}

type timeoutError interface {
	error
	Timeout() bool
}

// completer offers the shell what a server knows.
func completer(list func(s *session) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		var choices []string
		if s, err := connect(cmd); err == nil {
			ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
			defer cancel()
			choices, _ = list(s.with(ctx)) // Without a server there is nothing to offer.
		}
		return choices, cobra.ShellCompDirectiveNoFileComp
	}
}

var (
	completeJobs = completer(func(s *session) (ids []string, err error) {
		for _, q := range []wire.JobQuery{{Limit: 200}, {Limit: 20, Ended: true}} {
			list, err := s.Jobs(s.ctx, q)
			if err != nil {
				return nil, err
			}
			for _, job := range list.Jobs {
				ids = append(ids, plain(string(job.ID))+"\t"+plain(job.Name)+", "+strings.ToLower(string(job.State)))
			}
		}
		return ids, nil
	})
	completeQueues = completer(func(s *session) (paths []string, err error) {
		list, err := s.Queues(s.ctx)
		if err != nil {
			return nil, err
		}
		for _, q := range list.Queues {
			paths = append(paths, string(q.Path))
		}
		return paths, nil
	})
	completeNodes = completer(func(s *session) (names []string, err error) {
		list, err := s.Nodes(s.ctx)
		if err != nil {
			return nil, err
		}
		for _, n := range list.Nodes {
			names = append(names, plain(string(n.Node.Name)))
		}
		return names, nil
	})
)

// queueFlag gives a command -q.
func queueFlag(cmd *cobra.Command, queue *string, usage string) {
	cmd.Flags().StringVarP(queue, "queue", "q", "", usage)
	_ = cmd.RegisterFlagCompletionFunc("queue", completeQueues) // It fails only for a flag that does not exist.
}

// parsedValue is a flag that a function reads.
type parsedValue struct {
	kind  string
	parse func(text string) error
}

func (v parsedValue) String() string        { return "" }
func (v parsedValue) Type() string          { return v.kind }
func (v parsedValue) Set(text string) error { return v.parse(text) }

func durationValue(d *model.Duration) parsedValue {
	return parsedValue{"duration", func(text string) (err error) {
		if *d, err = model.ParseDuration(text); err == nil && *d == 0 {
			return errors.New("write a duration above 0s")
		}
		return err
	}}
}

// needs checks the number of arguments, and names what is missing. most is -1 for any number.
func needs(what string, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0 || args[0] == "":
			return fmt.Errorf("%s needs %s", cmd.Name(), what)
		case most >= 0 && len(args) > most:
			return fmt.Errorf("%s takes only %s, but also got %q", cmd.Name(), what, args[most])
		}
		return nil
	}
}

// parent returns a command that only holds others.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, GroupID: groupAdmin, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, child := range children {
		first, _, _ := strings.Cut(child.Example, "\n")
		cmd.Example = strings.TrimPrefix(cmd.Example+"\n"+first, "\n")
	}
	cmd.AddCommand(children...)
	return cmd
}
