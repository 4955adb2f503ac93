package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"time"

	"github.com/coder/websocket"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/wire"
)

type attachInput struct {
	JobPath
	AfterRun int `query:"afterRun" minimum:"0" doc:"Waits for a run after this one. Runs count from 1."`
}

// attach waits for the job to run, and joins its terminal to a WebSocket. Binary messages are the terminal's
// bytes, a text message from the client is a wire.WindowSize, and a normal closure says that the run has ended.
func (s *Server) attach(w http.ResponseWriter, r *http.Request, in *attachInput) error {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	terminal, run, err := s.openTerminal(ctx, in)
	if err != nil {
		return err
	}
	defer terminal.Close()
	w.Header().Set(wire.RunHeader, strconv.Itoa(run))
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil // Accept has answered.
	}
	defer socket.CloseNow() //nolint:errcheck // It may be closed already.
	go func() {
		defer cancel()
		_ = typeInto(ctx, terminal, socket) // It ends only with the connection.
	}()
	ended := make(chan error, 1)
	go func() {
		_, err := io.Copy(websocket.NetConn(ctx, socket, websocket.MessageBinary), terminal)
		ended <- err
	}()
	select {
	case err := <-ended:
		if err == nil {
			_ = socket.Close(websocket.StatusNormalClosure, "")
		}
	case <-ctx.Done():
	case <-callerOf(ctx).stopping:
	}
	return nil
}

func (s *Server) openTerminal(ctx context.Context, in *attachInput) (terminal Terminal, run int, err error) {
	attacher, ok := s.backend.(Attacher)
	if !ok {
		return nil, 0, unsupported("give jobs terminals")
	}
	found, err := s.findOne(ctx, in.ID)
	switch {
	case err != nil:
		return nil, 0, err
	case found.job.Spec.User != callerOf(ctx).User:
		return nil, 0, refuse(http.StatusForbidden, "only %s may attach to job %s, since its terminal acts as them", found.job.Spec.User, found.id)
	case found.job.Launch == nil || found.job.Launch.Terminal == nil:
		return nil, 0, refuse(http.StatusConflict, "job %s has no terminal; follow its output with 'allot logs -f %s'", found.id, found.id)
	}
	for {
		found, err = s.await(ctx, found, nil, func(t *target) bool {
			return t.job.State.Ended() || (t.job.State != model.Pending && t.job.Runs > in.AfterRun)
		})
		if err != nil {
			return nil, 0, err
		}
		if found.job.Runs > in.AfterRun {
			if terminal, err := attacher.Attach(ctx, Job(found.job)); !errors.Is(err, fs.ErrNotExist) {
				return terminal, found.job.Runs, err
			}
		}
		if found.job.State.Ended() {
			return nil, 0, refuse(http.StatusGone, "job %s has ended; 'allot logs %s' shows its output", found.id, found.id)
		}
		time.Sleep(quickestPoll) // The worker is being started.
		if found, err = s.find(ctx, string(found.id)); err != nil {
			return nil, 0, err
		}
	}
}

func typeInto(ctx context.Context, terminal Terminal, socket *websocket.Conn) error {
	for {
		kind, data, err := socket.Read(ctx)
		if err != nil {
			return err
		}
		// A worker that has just ended takes no input, and its last output must still get through.
		if size := (wire.WindowSize{}); kind == websocket.MessageBinary {
			_, _ = terminal.Write(data)
		} else if json.Unmarshal(data, &size) == nil {
			_ = terminal.Resize(size)
		}
	}
}
