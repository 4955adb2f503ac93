package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	"golang.org/x/sys/unix"
	_ "modernc.org/sqlite" // The driver.

	"allot.dev/allot/internal/resource"
)

//go:embed sqlite/*.sql
var sqliteMigrations embed.FS

// The files in a data directory.
const (
	databaseFile = "allot.db"
	lockFile     = "allot.lock"
	backupPrefix = "backup-in-progress-"
)

// LeastRoom is the free space below which no new work is taken. It is kept for recording the jobs that run.
const LeastRoom resource.Amount = 32 << 20

// OpenSQLite opens the database of a data directory, and makes both if need be.
// It holds the directory's lock until Close.
func OpenSQLite(ctx context.Context, dir string) (*Store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := makeDataDir(dir); err != nil {
		return nil, fmt.Errorf("cannot use %s as the data directory: %w; choose another with --data", dir, err)
	}
	lock, err := lockDataDir(ctx, dir)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, databaseFile)
	db, err := connectSQLite(path)
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	leftovers, _ := fs.Glob(os.DirFS(dir), backupPrefix+"*")
	for _, name := range leftovers {
		_ = os.Remove(filepath.Join(dir, name)) // It only wastes room.
	}
	db.Release = lock.Unlock
	db.Room = func() error { return roomIn(dir) }
	db.Backup = func(ctx context.Context, to io.Writer) error { return backUp(ctx, db.Reader, dir, to) }
	s, err := Open(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("cannot open the database %s: %w", path, err)
	}
	return s, nil
}

func makeDataDir(dir string) error {
	// Under root, other users must get through to the socket and to their own jobs' files.
	mode, parentMode := os.FileMode(0o700), os.FileMode(0o700)
	if os.Geteuid() == 0 {
		mode, parentMode = 0o711, 0o755
	}
	if err := os.MkdirAll(filepath.Dir(dir), parentMode); err != nil {
		return err
	}
	if err := os.Mkdir(dir, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	var status unix.Stat_t
	if err := unix.Stat(dir, &status); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	shared := status.Mode&0o002 != 0 || (status.Mode&0o020 != 0 && status.Gid != 0)
	if int(status.Uid) == os.Geteuid() && len(entries) == 0 && status.Mode&unix.S_ISVTX == 0 {
		// An empty directory is taken over, unless someone put something in it meanwhile.
		if err := os.Chmod(dir, mode); err != nil {
			return err
		}
		entries, err = os.ReadDir(dir)
		shared = shared && len(entries) > 0
	}
	if os.Geteuid() == 0 && (shared || status.Uid != 0) {
		return errors.New("a user other than root can write to it, and so could run jobs as anyone")
	}
	return err
}

func lockDataDir(ctx context.Context, dir string) (*flock.Flock, error) {
	path := filepath.Join(dir, lockFile)
	lock := flock.New(path, flock.SetPermissions(0o600))
	// A server that was just killed, or a child that it was forking, may hold the lock a moment longer.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		pid, _ := os.ReadFile(path)
		return nil, fmt.Errorf("another server (process %s) is using %s; stop it, or choose another directory with --data",
			strings.TrimSpace(string(pid)), dir)
	} else if err != nil {
		return nil, fmt.Errorf("cannot lock the data directory: %w", err)
	}
	_ = os.WriteFile(path, fmt.Appendln(nil, os.Getpid()), 0o600) // It is only for the message above, and the disk may be full.
	return lock, nil
}

func connectSQLite(path string) (db Database, err error) {
	// The database holds environments. SQLite gives its other files the mode of this one.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return db, err
	}
	if err := errors.Join(file.Chmod(0o600), file.Close()); err != nil {
		return db, err
	}
	connect := func(connections int, pragmas ...string) (*sql.DB, error) {
		options := url.Values{"_pragma": append([]string{"busy_timeout(10000)", "temp_store(MEMORY)"}, pragmas...)}
		pool, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options.Encode()}).String())
		if err == nil {
			pool.SetMaxOpenConns(connections)
			pool.SetMaxIdleConns(connections)
		}
		return pool, err
	}
	db.Dialect = goose.DialectSQLite3
	if db.Migrations, err = fs.Sub(sqliteMigrations, "sqlite"); err != nil {
		return db, err
	}
	if db.Writer, err = connect(1, "journal_mode(WAL)", "synchronous(FULL)", "wal_autocheckpoint(4000)", "journal_size_limit(33554432)"); err != nil {
		return db, err
	}
	db.Reader, err = connect(4)
	return db, err
}

func roomIn(dir string) error {
	var disk unix.Statfs_t
	// Where the file system gives no figures, a failed commit will tell.
	if unix.Statfs(dir, &disk) == nil && disk.Blocks > 0 {
		if free := resource.MulDiv(resource.Amount(disk.Bavail), resource.Amount(disk.Bsize), 1); free < LeastRoom {
			return fmt.Errorf("the disk of %s has %s free, and new jobs need %s", dir,
				resource.Round(resource.Storage, free), resource.Round(resource.Storage, LeastRoom))
		}
	}
	return nil
}

func backUp(ctx context.Context, db *sql.DB, dir string, to io.Writer) error {
	file, err := os.CreateTemp(dir, backupPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if _, err := db.ExecContext(ctx, `VACUUM INTO $1`, file.Name()); err != nil {
		return err
	}
	_, err = io.Copy(to, file)
	return err
}
