package store

import (
	"context"
	"database/sql"
	"strings"

	"allot.dev/allot/internal/model"
)

// Rows go a few at a time, so that no commit waits long for the writer.
const pruneStep = 500

// PruneFiles calls forget for each job that ended before a time, until it has succeeded for it once.
func (s *Store) PruneFiles(ctx context.Context, before model.Time, forget func(model.JobID) bool) error {
	type row struct {
		n     Cursor
		id    model.JobID
		ended model.Time
	}
	for after, more := Cursor(0), true; more; {
		rows, err := collect(ctx, s, func(rows *sql.Rows, r *row) error { return rows.Scan(&r.n, &r.id, &r.ended) },
			`SELECT n, id, ended FROM history WHERE has_files = 1 AND n > $1 ORDER BY n LIMIT $2`, int64(after), pruneStep)
		if err != nil {
			return err
		}
		more = len(rows) == pruneStep
		var q query
		var done []string
		for _, r := range rows {
			if r.ended >= before {
				more = false
				break
			}
			if after = r.n; forget(r.id) {
				done = append(done, q.arg(int64(r.n)))
			}
		}
		if len(done) == 0 {
			continue
		}
		if _, err := s.db.Writer.ExecContext(ctx, `UPDATE history SET has_files = 0 WHERE n IN (`+strings.Join(done, ", ")+`)`, q.args...); err != nil {
			return err
		}
	}
	return nil
}

// PruneHistory deletes the events from before a time, and the jobs that ended before it and whose files are gone.
// The events of a job that has not ended stay.
func (s *Store) PruneHistory(ctx context.Context, before model.Time) error {
	lastEvent, err := s.lastEventBefore(ctx, before)
	if err != nil {
		return err
	}
	var lastJob Cursor
	err = s.db.Reader.QueryRowContext(ctx, `SELECT COALESCE((SELECT n - 1 FROM history WHERE ended >= $1 ORDER BY n LIMIT 1),
		(SELECT MAX(n) FROM history), 0)`, int64(before)).Scan(&lastJob)
	if err != nil {
		return err
	}
	if err := s.deleteUpTo(ctx, "history", "has_files = 0", lastJob); err != nil {
		return err
	}
	return s.deleteUpTo(ctx, "events", "NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.id = events.job)", lastEvent)
}

func (s *Store) deleteUpTo(ctx context.Context, table, condition string, last Cursor) error {
	for {
		result, err := s.db.Writer.ExecContext(ctx, "DELETE FROM "+table+" WHERE n IN (SELECT n FROM "+table+
			" WHERE n <= $1 AND "+condition+" ORDER BY n LIMIT $2)", int64(last), pruneStep)
		if err != nil {
			return err
		}
		if deleted, err := result.RowsAffected(); err != nil || deleted < pruneStep {
			return err
		}
	}
}
