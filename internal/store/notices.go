package store

import (
	"context"
	"database/sql"

	"allot.dev/allot/internal/model"
)

// Notice says that a job or an array ended, and that the webhook is to hear of it.
type Notice struct {
	ID model.JobID
	At model.Time
}

// Notices returns the oldest notices that are not delivered.
func (s *Store) Notices(ctx context.Context, limit int) ([]Notice, error) {
	return collect(ctx, s, func(rows *sql.Rows, n *Notice) error { return rows.Scan(&n.ID, &n.At) },
		`SELECT id, t FROM notices ORDER BY t, id LIMIT $1`, limit)
}

// DropNotice forgets a notice.
func (s *Store) DropNotice(ctx context.Context, id model.JobID) error {
	_, err := s.db.Writer.ExecContext(ctx, `DELETE FROM notices WHERE id = $1`, string(id))
	return err
}
