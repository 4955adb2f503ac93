package server

import (
	"errors"
	"net/http"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/wire"
)

// backup sends the copy to the client, so that the server writes to no path of a caller's choice.
func (s *Server) backup(w http.ResponseWriter, r *http.Request, _ *struct{}) error {
	c := callerOf(r.Context())
	if err := c.mustBeOwner("make a backup, since it holds jobs' environments"); err != nil {
		return err
	}
	if !s.backingUp.TryLock() {
		return refuse(http.StatusTooManyRequests, "another backup is under way; try again when it has ended")
	}
	defer s.backingUp.Unlock()
	err := s.loop.record(r.Context(), func(t Turn) error {
		s.state.audit(model.Event{Time: t.Now, Topic: wire.TopicServer, By: c.User, Message: "backup taken"})
		return nil
	})
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	out := &flushingWriter{to: w}
	switch err := s.store.Backup(r.Context(), out); {
	case errors.Is(err, errors.ErrUnsupported):
		return unsupported("back up its database; use the database's own tools")
	case err != nil && out.written > 0:
		panic(http.ErrAbortHandler) // The client must not take half a copy for a whole one.
	default:
		return err
	}
}

// flushingWriter sends each write at once.
type flushingWriter struct {
	to      http.ResponseWriter
	written int64
}

func (f *flushingWriter) Write(data []byte) (int, error) {
	n, err := f.to.Write(data)
	f.written += int64(n)
	return n, errors.Join(err, http.NewResponseController(f.to).Flush())
}
