package state

import (
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/placement"
)

// Changes is what has changed since the last Commit.
type Changes struct {
	// Any is set if anything has.
	Any bool
	// Rebuilt says that the queues and the hardware are new, and Anywhere that room may have appeared on any node.
	Rebuilt, Anywhere bool
	Jobs              []*Job
	// Hosts are the nodes whose workers, holds or facts changed.
	Hosts []*Host
	// Queues have a change beneath them. Accounts have gone down.
	Queues   []*Queue
	Accounts []*Account
}

// Watch is something that a blocked job can wait on: a queue, or an account.
type Watch struct{ changed bool }

// Settle lets guarantees follow demand and cover follow guarantees, and starts the clock on what is borrowed.
func (s *State) Settle() {
	s.Tree.Shrink()
	for moved := s.Tree.Moved(); len(moved) > 0; moved = s.Tree.Moved() {
		for _, h := range moved {
			if j := s.JobOf(h); j != nil && (j.Cover() != j.filed.cover || j.LeastCover() != j.filed.leastCover) {
				s.Update(j, nil)
			} else if j != nil {
				s.Store(j)
			}
		}
	}
	for _, books := range s.Tree.Commit() {
		if q := s.Queues[books.ID]; !q.changed {
			q.changed, s.changes.Any, s.changes.Queues = true, true, append(s.changes.Queues, q)
		}
	}
}

// Commit hands over the changes. They are valid until the next real change.
func (s *State) Commit() Changes {
	s.Settle()
	c := s.changes
	s.changes = Changes{Jobs: c.Jobs[:0], Hosts: c.Hosts[:0], Queues: c.Queues[:0], Accounts: c.Accounts[:0]}
	for _, j := range c.Jobs {
		j.changed = false
	}
	for _, h := range c.Hosts {
		h.changed = false
	}
	for _, q := range c.Queues {
		q.changed = false
	}
	for _, a := range c.Accounts {
		a.changed = false
	}
	return c
}

// ChangedAnywhere notes a fact whose effects no ledger follows.
func (s *State) ChangedAnywhere() { s.changes.Any, s.changes.Anywhere = true, true }

// SetDisruption says how many more workers a budget lets go. Below zero removes it.
func (s *State) SetDisruption(name string, allowed int) {
	if s.Disruption[name], s.changes.Any = allowed, true; allowed < 0 {
		delete(s.Disruption, name)
	}
}

func (s *State) touch(n *placement.Node) {
	if h := s.Host(n); !h.changed {
		h.changed, s.changes.Any, s.changes.Hosts = true, true, append(s.changes.Hosts, h)
	}
}

// Store notes that a job's record has changed.
func (s *State) Store(j *Job) {
	if s.track && !j.isUnstored {
		j.isUnstored, s.unstored = true, append(s.unstored, j)
	}
}

// Unstored returns, and forgets, the records that have changed.
func (s *State) Unstored() []model.JobRecord {
	records := slices.Grow([]model.JobRecord(nil), len(s.unstored))
	for _, j := range s.unstored {
		j.isUnstored, records = false, append(records, j.Record())
	}
	s.unstored = nil
	return records
}
