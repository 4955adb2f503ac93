package store

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := OpenSQLite(t.Context(), dir)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func job(id model.JobID, user model.User, queue model.QueuePath, state model.State) Job {
	return Job{JobRecord: model.JobRecord{Spec: model.JobSpec{ID: id, User: user, Queue: queue}, State: state}}
}

func TestLoadGivesBackWhatWasCommitted(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd ?#% name")
	s := open(t, dir)
	want := State{
		Facts: model.Facts{
			Jobs:   []model.JobRecord{job("1", "ada", "a", model.Allocated).JobRecord},
			Queues: []model.QueueRecord{{Queue: "a", Turn: 2}},
			Memory: model.Memory{Now: 1500, Tick: 9},
		},
		Launches: map[model.JobID]*wire.Launch{"1": {Env: []string{"A=训练"}}},
		Registry: Registry{Held: []model.JobID{"1"}},
		LastID:   2,
	}
	must(t, s.Commit(t.Context(), &Commit{
		Jobs:   []Job{job("1", "ada", "a", model.Pending), job("2", "ada", "a", model.Pending)},
		Queues: []model.QueueRecord{{Queue: "a", Turn: 1}}, Launches: map[model.JobID]*wire.Launch{"1": want.Launches["1"], "2": {}},
		Registry: &want.Registry, LastID: 2,
	}))
	must(t, s.Commit(t.Context(), &Commit{
		Jobs:   []Job{{JobRecord: want.Facts.Jobs[0]}, job("2", "ada", "a", model.Failed)},
		Queues: want.Facts.Queues, Memory: &want.Facts.Memory, Spent: []model.JobID{"2"},
	}))
	must(t, s.Close())
	got, err := open(t, dir).Load(t.Context(), func(*wire.Launch) {})
	if must(t, err); !cmp.Equal(got, want) {
		t.Error(cmp.Diff(want, got))
	}
}

func TestDatabaseIsDurableAndPrivate(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	var mode string
	var synchronous int
	must(t, s.db.Writer.QueryRow(`SELECT * FROM pragma_journal_mode, pragma_synchronous`).Scan(&mode, &synchronous))
	if mode != "wal" || synchronous != 2 {
		t.Errorf("journal_mode is %s and synchronous %d", mode, synchronous)
	}
	for _, name := range []string{"allot.db", "allot.db-wal"} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
}

func TestOpenRefuses(t *testing.T) {
	refused := func(dir, want string) {
		t.Helper()
		if _, err := OpenSQLite(t.Context(), dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	dir := t.TempDir()
	s := open(t, dir)
	refused(dir, fmt.Sprintf("another server (process %d)", os.Getpid()))
	_, err := s.db.Writer.Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, 1)`)
	must(t, err)
	must(t, s.Close())
	refused(dir, "format 999")

	damaged := filepath.Join(t.TempDir(), "allot.db")
	must(t, os.WriteFile(damaged, []byte(strings.Repeat("not a database ", 100)), 0o600))
	refused(filepath.Dir(damaged), "not a database")
	refused(damaged, "not a directory")
	if os.Geteuid() == 0 {
		must(t, os.Chmod(dir, 0o777))
		refused(dir, "other than root can write")
	}
}

// A commit can fail after the database has taken it.
func TestRepeatedCommitWritesNothingTwice(t *testing.T) {
	s := open(t, t.TempDir())
	commit := &Commit{Jobs: []Job{job("1", "", "a", model.Pending), job("2", "", "a", model.Failed)}, Events: []model.Event{{ID: "1"}}}
	before := s.last
	must(t, s.Commit(t.Context(), commit))
	s.last.event, s.last.history = before.event, before.history
	commit.Jobs, commit.Events = []Job{job("1", "", "a", model.Failed), commit.Jobs[1], job("3", "", "a", model.Pending)}, append(commit.Events, model.Event{ID: "3"})
	must(t, s.Commit(t.Context(), commit))
	events, _, err := s.Events(t.Context(), EventFilter{Scope: Scope{All: true}, Limit: 9})
	must(t, err)
	live, ended := ids(t, s, JobFilter{Scope: Scope{All: true}}), ids(t, s, JobFilter{Scope: Scope{All: true}, Ended: true})
	if len(events) != 2 || live != "3" || ended != "21" {
		t.Errorf("got %d events, jobs %s and history %s", len(events), live, ended)
	}
}

// ids lists jobs through pages of two.
func ids(t *testing.T, s *Store, f JobFilter) (all string) {
	t.Helper()
	for f.Limit = 2; ; {
		jobs, next, err := s.Jobs(t.Context(), f)
		must(t, err)
		for _, j := range jobs {
			all += string(j.Spec.ID)
		}
		if f.After = next; next == 0 {
			return all
		}
	}
}

func TestScopesAndFilters(t *testing.T) {
	s := open(t, t.TempDir())
	commit := Commit{Jobs: []Job{
		job("1", "ada", "lab/a", model.Pending), job("2", "bob", "lab/b", model.Allocated), job("3", "bob", "lab_2", model.Pending),
		job("4", "", "实验/x", model.Pending), job("5", "ada", "lab_2", model.Pending),
	}}
	for i, j := range commit.Jobs {
		commit.Events = append(commit.Events, model.Event{Time: model.Time(i / 2 * 1000), ID: j.Spec.ID, User: j.Spec.User, Queue: j.Spec.Queue})
	}
	commit.Events = append(commit.Events, model.Event{Time: 2000, Message: "P"}, model.Event{Time: 2000, User: "bob", Message: "B"})
	must(t, s.Commit(t.Context(), &commit))
	all := Scope{All: true}
	for _, c := range []struct {
		filter       JobFilter
		jobs, events string
	}{
		{JobFilter{Scope: all}, "12345", "12345PB"},
		{JobFilter{}, "", "P"},
		{JobFilter{Scope: Scope{User: "ada"}}, "15", "15P"},
		{JobFilter{Scope: Scope{User: "ada"}, User: "bob"}, "", ""},
		{JobFilter{Scope: Scope{User: "ada", Queues: []model.QueuePath{"lab"}}}, "125", "125P"},
		{JobFilter{Scope: all, Queue: "实验"}, "4", "4"},
		{JobFilter{Scope: all, Queue: "la%"}, "", ""},
		{JobFilter{Scope: all, User: "bob' OR ''='"}, "", ""},
	} {
		events, _, err := s.Events(t.Context(), EventFilter{Scope: c.filter.Scope, User: c.filter.User, Queue: c.filter.Queue, Limit: 9})
		must(t, err)
		seen := ""
		for _, e := range events {
			seen += string(e.ID) + e.Message
		}
		if got := ids(t, s, c.filter); got != c.jobs || seen != c.events {
			t.Errorf("%+v: got jobs %q and events %q, want %q and %q", c.filter, got, seen, c.jobs, c.events)
		}
	}
	for since, want := range map[model.Time]int{1: 5, 1000: 5, 1001: 3, 2001: 0} {
		if events, _, err := s.Events(t.Context(), EventFilter{Scope: all, Since: since, Limit: 9}); err != nil || len(events) != want {
			t.Errorf("since %d: got %d events (%v), want %d", since, len(events), err, want)
		}
	}
}
