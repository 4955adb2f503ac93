// Package checker holds a scheduler to its nine promises, from outside.
//
// It shares no logic with the engine. It keeps its own books from what the scheduler was told and what it
// ordered, and places workers by brute force. From the public readers it takes only what the rules leave to the
// scheduler (which room is held, how a share is rounded), and checks that too.
//
// Where a rule leaves room, each check gives the scheduler the benefit of the doubt, and says which rule that is.
// It is made for small clusters: see MaxCards, and the resources in amounts.go.
package checker

import (
	"cmp"
	"fmt"
	"slices"

	"allot.dev/allot/internal/model"
)

// Promise is one of the nine.
type Promise int

// The promises.
const (
	NeverOverbooked Promise = iota + 1
	GangsAreWhole
	GuaranteesAreReal
	NoEvictionIsWasted
	ItSettles
	NobodyStarves
	NothingIdles
	AllIsExplained
	ItRepeats
)

// Breach is a broken promise.
type Breach struct {
	Promise Promise
	// Rule names the check, and Detail gives the case.
	Rule, Detail string
	At           model.Time
}

func (b *Breach) Error() string {
	return fmt.Sprintf("promise %d (%s) is broken at %s: %s", b.Promise, b.Rule, model.Duration(b.At), b.Detail)
}

// Reader is what anybody may ask a scheduler.
type Reader interface {
	Job(id model.JobID) (model.JobRecord, bool)
	Reason(id model.JobID) *model.Reason
	Queues(now model.Time) []model.QueueStatus
}

// Checker follows one scheduler from its first moment. Tell it every accepted input, and show it every plan.
type Checker struct {
	now     model.Time
	patient bool
	breach  *Breach

	config    model.Config
	overrides []model.Override
	queues    []*queue
	stale     bool // The queues must be built again.
	changedAt model.Time
	nodes     []model.Node
	occupants map[model.OccupantID]model.Placement
	// disruption is how many more evictions each budget allows.
	disruption map[string]int

	jobs    []*job // Those that have not ended, in order of submission.
	byID    map[model.JobID]*job
	workers scene
	// gone are the workers that have exited while others of their job still stop: "a job that is stopping holds its room".
	gone scene

	// reserving are the jobs whose reservations the present plan makes or ends.
	reserving []*job

	// evictions counts all so far, and unprovoked those since the last outside event.
	evictions, unprovoked int
}

type job struct {
	spec      model.JobSpec
	queue     *queue
	submitted model.Time
	state     model.State // As the audit log has it.
	started   model.Time
	runs      int
	finished  []model.Slot
	suspended bool
	// wasSuspended stays set after a resumption, which may come before the notice is seen.
	wasSuspended bool
	// succeeds is set from the plan that records its success, before that plan's actions are followed.
	succeeds  bool
	cancelled bool
	// faulted says that a start was refused or a run failed, which may be followed by a pause.
	faulted bool

	// record is the scheduler's own account after the plan, and earlier its reservation before it.
	record  model.JobRecord
	earlier *model.Reservation
	// lenders held reservations when the job last took room.
	lenders []*job

	// owed says that others were evicted for the job, or that it was moved, and it has not started since.
	owed  bool
	clock *clock
	// byShare says that its last plan rested on a fair share.
	byShare bool
}

// New returns a checker for a scheduler with no jobs. A patient one rejects no job for its size.
func New(config model.Config, nodes []model.Node, patient bool) *Checker {
	return &Checker{
		config: config, nodes: slices.Clone(nodes), patient: patient, stale: true, changedAt: -1,
		occupants: map[model.OccupantID]model.Placement{}, disruption: map[string]int{}, byID: map[model.JobID]*job{},
	}
}

// Decided checks a plan and the state that it leaves. It returns the first breach so far, or nil.
func (c *Checker) Decided(now model.Time, plan model.Plan, reader Reader) *Breach {
	c.advance(now)
	c.read(reader)
	c.gone = c.gone.without(func(w *worker) bool { return w.onRecord() == nil })
	c.follow(plan, reader)
	c.gone = c.gone.without(func(w *worker) bool { own := c.workers.of(w.job); return len(own.staying()) == len(own) })
	c.audit(plan.Events)
	if c.breach != nil {
		return c.breach
	}
	c.checkGangs()
	c.checkRecords()
	c.checkLabels()
	c.checkReservations()
	c.checkWaiting(reader)
	return c.breach
}

func (c *Checker) fail(promise Promise, rule, format string, args ...any) {
	if c.breach == nil {
		c.breach = &Breach{Promise: promise, Rule: rule, Detail: fmt.Sprintf(format, args...), At: c.now}
	}
}

func (c *Checker) advance(now model.Time) {
	if now <= c.now {
		return
	}
	c.checkClocks(now)
	c.spend(now)
	c.now = now
	lapsed := func(o model.Override) bool { return o.Until != 0 && o.Until <= now }
	if slices.ContainsFunc(c.overrides, lapsed) {
		c.overrides = slices.DeleteFunc(c.overrides, lapsed)
		c.stale, c.unprovoked = true, 0
		c.disturb()
	}
}

func (c *Checker) read(reader Reader) {
	if c.stale {
		c.plant(reader.Queues(c.now))
	}
	for _, j := range c.jobs {
		j.queue = c.leaf(j.spec.Queue)
		j.earlier = j.record.Reservation
		j.record, _ = reader.Job(j.spec.ID)
	}
	// An eviction whose notice was refused may be called off.
	for _, w := range c.workers {
		if kept := w.onRecord(); w.refused && kept != nil && (kept.Stopping == nil || kept.Stopping.KillAt != w.killAt) {
			w.stopping, w.evicted, w.refused = false, false, false
		}
	}
}

// follow takes the plan's actions in order, and judges each against the books as they then stand.
func (c *Checker) follow(plan model.Plan, reader Reader) {
	notices := noticesOf(plan.Events)
	c.reserving = nil
	for _, e := range plan.Events {
		if j := c.byID[e.ID]; j != nil && e.Topic == model.TopicReservation {
			c.reserving = append(c.reserving, j)
		} else if j != nil && e.State == model.Succeeded {
			j.succeeds = true
		}
	}
	var round eviction
	for actions := plan.Actions; len(actions) > 0 && c.breach == nil; {
		first, n := actions[0], 1
		for n < len(actions) && continues(actions[n-1], actions[n]) {
			n++
		}
		if spare := notices.spare(first); spare > 0 {
			n = min(n, spare)
		}
		batch := actions[:n]
		actions = actions[n:]
		j := c.byID[first.Worker.Job]
		switch {
		case j == nil:
			c.fail(AllIsExplained, "unknown job", "an action names %s, which was never submitted", first.Worker.Job)
		case first.Verb == model.Start:
			c.judge(&round, reader)
			c.start(j, batch)
		default:
			c.stop(j, batch, notices, &round, reader)
		}
	}
	c.judge(&round, reader)
}

// continues reports whether two actions belong to one start or one notice, which lists its workers in order.
func continues(a, b model.Action) bool {
	ascends := cmp.Or(b.Worker.Group-a.Worker.Group, b.Worker.Index-a.Worker.Index) > 0
	return a.Worker.Job == b.Worker.Job && a.Verb == b.Verb && a.Cause == b.Cause && (ascends || a.Verb == model.Start)
}

func (j *job) String() string { return string(j.spec.ID) }

func (j *job) priority() model.Priority { return model.Value(j.spec.Priority, model.Normal) }

func (j *job) pinned() bool {
	return j.spec.Pinned || !inherited(j.queue, true, func(s *model.QueueSettings) *bool { return s.Preemptible })
}

// least lists the group of each worker without which the job cannot start.
func (j *job) least() []int {
	var groups []int
	for g, group := range j.spec.Groups {
		for range group.Least() {
			groups = append(groups, g)
		}
	}
	return groups
}

func (j *job) elastic() bool { return len(j.least()) < j.spec.Workers() }

func (j *job) firm() bool { return j.record.Reservation != nil && j.record.Reservation.Firm }
