// Package store keeps a server's jobs, history and audit log in SQL.
//
// Its statements run on SQLite and PostgreSQL alike: a database brings only its connections and its
// migrations. One goroutine calls Commit; everything else is safe for concurrent use.
package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/pressly/goose/v3"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/wire"
)

// Database is what differs from one SQL database to the next.
type Database struct {
	// Writer and Reader may be the same pool.
	Writer, Reader *sql.DB
	Dialect        goose.Dialect
	Migrations     fs.FS
	// Backup writes a consistent copy. It is nil where the database has tools of its own.
	Backup func(ctx context.Context, to io.Writer) error
	// Room returns an error if there is too little space to take new work. It may be nil.
	Room func() error
	// Release is called after the connections are closed. It may be nil.
	Release func() error
}

// Store is one server's database.
type Store struct {
	db         Database
	statements map[string]*sql.Stmt
	// These belong to Commit, and advance only when one succeeds: a commit that is repeated
	// after an unclear failure writes the same rows again.
	last  counters
	paths map[model.QueuePath]bool
}

type counters struct{ job, history, event int64 }

// Job is a job's record, and its launch without the environment and the script.
type Job struct {
	model.JobRecord
	Launch *wire.Launch
}

// Token is an API token, of whose secret only the hash is kept.
type Token struct {
	wire.Token
	Hash string `json:"hash"`
	// Account tells the user from a later one of the same name.
	Account *wire.Account `json:"account,omitempty"`
}

// Registry is what was set through the API and is not the engine's to remember.
type Registry struct {
	Tokens []Token      `json:"tokens,omitempty"`
	Drains []wire.Drain `json:"drains,omitempty"`
	Nodes  []model.Node `json:"nodes,omitempty"`
	// Held are the jobs that an administrator suspended, sorted.
	Held []model.JobID `json:"held,omitempty"`
}

// The rows of the table of documents.
const (
	documentMemory   = "memory"
	documentRegistry = "registry"
	documentLastID   = "lastId"
)

// Open brings the database's schema up to date. It closes the database if it fails.
func Open(ctx context.Context, db Database) (*Store, error) {
	s := &Store{db: db, statements: map[string]*sql.Stmt{}, paths: map[model.QueuePath]bool{}}
	if err := s.prepare(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Store) prepare(ctx context.Context) error {
	migrator, err := goose.NewProvider(s.db.Dialect, s.db.Writer, s.db.Migrations, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	stored, known, err := migrator.GetVersions(ctx)
	if err != nil {
		return err
	}
	if stored > known {
		return fmt.Errorf("it has format %d, and this release knows formats up to %d; run the newer release, or restore a backup", stored, known)
	}
	if _, err := migrator.Up(ctx); err != nil {
		return err
	}
	for _, text := range commitStatements {
		if s.statements[text], err = s.db.Writer.PrepareContext(ctx, text); err != nil { //nolint:sqlclosecheck // They close with the database.
			return err
		}
	}
	return s.db.Writer.QueryRowContext(ctx, `SELECT (SELECT COALESCE(MAX(n), 0) FROM jobs),
		(SELECT COALESCE(MAX(n), 0) FROM history), (SELECT COALESCE(MAX(n), 0) FROM events)`).
		Scan(&s.last.job, &s.last.history, &s.last.event)
}

// Close closes the database.
func (s *Store) Close() error {
	err := errors.Join(s.db.Reader.Close(), s.db.Writer.Close())
	if s.db.Release != nil {
		err = errors.Join(err, s.db.Release())
	}
	return err
}

// Room returns an error if there is too little space to take new work.
func (s *Store) Room() error {
	if s.db.Room == nil {
		return nil
	}
	return s.db.Room()
}

// Backup writes a consistent copy of the live database. It may return errors.ErrUnsupported.
func (s *Store) Backup(ctx context.Context, to io.Writer) error {
	if s.db.Backup == nil {
		return errors.ErrUnsupported
	}
	return s.db.Backup(ctx, to)
}

// State is all that a server needs to go on where it stopped.
type State struct {
	// Facts has the jobs, the queues' records and the memory.
	Facts model.Facts
	// Launches are by the id of the job, or of its array.
	Launches map[model.JobID]*wire.Launch
	Registry Registry
	LastID   uint64
}

// Load reads the state. It hands each launch to visit, which may make it share memory with others.
func (s *Store) Load(ctx context.Context, visit func(*wire.Launch)) (State, error) {
	state := State{Launches: map[model.JobID]*wire.Launch{}}
	var err error
	if state.Facts.Jobs, err = collect(ctx, s, scanJSON[model.JobRecord], `SELECT record FROM jobs ORDER BY n`); err != nil {
		return state, fmt.Errorf("reading the jobs: %w", err)
	}
	if state.Facts.Queues, err = collect(ctx, s, scanJSON[model.QueueRecord], `SELECT record FROM queue_records`); err != nil {
		return state, fmt.Errorf("reading the queues' records: %w", err)
	}
	err = s.each(ctx, func(rows *sql.Rows) error {
		var id model.JobID
		var launch wire.Launch
		err := rows.Scan(&id, fromJSON(&launch))
		visit(&launch)
		state.Launches[id] = &launch
		return err
	}, `SELECT id, launch FROM launches`)
	if err != nil {
		return state, fmt.Errorf("reading the launches: %w", err)
	}
	for name, into := range map[string]sql.Scanner{
		documentMemory: fromJSON(&state.Facts.Memory), documentRegistry: fromJSON(&state.Registry), documentLastID: fromJSON(&state.LastID),
	} {
		err := s.db.Reader.QueryRowContext(ctx, `SELECT document FROM documents WHERE name = $1`, name).Scan(into)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return state, fmt.Errorf("reading the %s: %w", name, err)
		}
	}
	return state, nil
}

func (s *Store) each(ctx context.Context, visit func(*sql.Rows) error, text string, args ...any) error {
	rows, err := s.db.Reader.QueryContext(ctx, text, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func collect[T any](ctx context.Context, s *Store, scan func(*sql.Rows, *T) error, text string, args ...any) ([]T, error) {
	var all []T
	err := s.each(ctx, func(rows *sql.Rows) error {
		all = append(all, *new(T))
		return scan(rows, &all[len(all)-1])
	}, text, args...)
	return all, err
}

func scanJSON[T any](rows *sql.Rows, into *T) error { return rows.Scan(fromJSON(into)) }

// jsonColumn scans a column of JSON. NULL leaves the value as it is.
type jsonColumn[T any] struct{ into *T }

func fromJSON[T any](into *T) sql.Scanner { return jsonColumn[T]{into} }

func (c jsonColumn[T]) Scan(column any) error {
	switch text := column.(type) {
	case nil:
		return nil
	case string:
		return json.Unmarshal([]byte(text), c.into)
	case []byte:
		return json.Unmarshal(text, c.into)
	}
	return fmt.Errorf("a column of JSON holds a %T", column)
}
