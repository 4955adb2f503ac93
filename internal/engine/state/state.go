// Package state holds the engine's ledgers: jobs, queues, nodes and the room held on them.
//
// A real change goes through Update or one of the methods beside it, and Commit says what those changed:
// nothing else wakes a waiting job. A trial goes through the undo log, and leaves no trace.
package state

import (
	"cmp"
	"maps"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/placement"
	"allot.dev/allot/internal/quota"
	"allot.dev/allot/internal/resource"
)

// The books that a running worker is in, and the views that room is looked for in.
const (
	Running = placement.Present | placement.Staying
	// Planned is what will be on a node once the evictions under way are over.
	Planned = placement.Staying | placement.Claimed
	// Free is what a job could start on now, if it may pass soft reservations, and Unreserved if it may not.
	Free       = placement.Present | Planned
	Unreserved = Free | placement.Held
)

// State is one cluster. Other packages read its fields, and change them through its methods.
type State struct {
	Now model.Time
	// Tick numbers submissions, starts and reservations. Epoch counts the events that came from outside.
	Tick, Epoch uint64
	// Steps counts the work of one decision, in about one look at a node.
	Steps int
	// Surveys numbers the walks over the nodes, for Host.Seen.
	Surveys uint64

	Policy  *model.Policy
	Reg     *resource.Registry
	Cluster *placement.Cluster
	Tree    *quota.Tree
	// Queues are by quota.Queue.ID, so the root is first.
	Queues []*Queue
	// Budgeted are those with a budget.
	Budgeted []*Queue
	Jobs     map[model.JobID]*Job
	// Disruption is how many more workers each budget lets go.
	Disruption map[string]int

	Index
	// Outbox is the plan so far, and News the running jobs that may have something to add to it.
	Outbox model.Plan
	News   []*Job

	hosts  []*Host // by placement.Node.ID
	bySeq  map[uint64]*Job
	arrays map[model.JobID]*Account
	needs  map[string]*Needs
	// namesModels says that some guarantee or limit tells models apart.
	namesModels bool
	loading     bool
	timers      timerHeap
	undo        []step
	changes     Changes
	unstored    []*Job
	track       bool
}

// New returns a state with no nodes and no queues. With track, it keeps the jobs that Unstored returns.
func New(memory model.Memory, track bool) *State {
	reg := resource.NewRegistry()
	return &State{
		Now: memory.Now, Tick: memory.Tick, Epoch: max(memory.Epoch, 1), track: track,
		Reg: reg, Cluster: placement.New(reg), Jobs: map[model.JobID]*Job{}, Disruption: map[string]int{},
		bySeq: map[uint64]*Job{}, arrays: map[model.JobID]*Account{}, needs: map[string]*Needs{},
	}
}

// Advance moves the clock, which never runs backwards.
func (s *State) Advance(now model.Time) {
	if now > s.Now {
		s.Settle()
		s.Now = now
		s.Tree.SetTime(now)
	}
}

// OutsideEvent begins a new epoch, in which every job may evict for any cause again.
func (s *State) OutsideEvent() {
	s.Epoch++
	s.changes.Any = true
	for _, j := range slices.Clone(s.reclaimOnly) {
		s.Update(j, nil)
	}
}

// NextTick returns a number that is above all before it.
func (s *State) NextTick() uint64 {
	s.Tick++
	return s.Tick
}

// Emit adds an event to the plan.
func (s *State) Emit(event model.Event) {
	event.Time = s.Now
	if n := len(s.Outbox.Events); n == cap(s.Outbox.Events) {
		s.Outbox.Events = slices.Grow(s.Outbox.Events, n) // append would copy a long list far more often.
	}
	s.Outbox.Events = append(s.Outbox.Events, event)
}

// EmitFor is Emit for an event about a job.
func (s *State) EmitFor(j *Job, event model.Event) {
	event.ID, event.Job, event.Queue, event.User = j.Spec.ID, j.Name(), j.Spec.Queue, j.Spec.User
	s.Emit(event)
}

// Announce notes that a running job may have news.
func (s *State) Announce(j *Job) {
	if !j.IsNews {
		j.IsNews, s.News = true, append(s.News, j)
	}
}

// Add enters a job, which the caller then updates.
func (s *State) Add(j *Job) {
	j.timer.job = j
	s.Jobs[j.Spec.ID], s.bySeq[j.Seq] = j, j
}

// Forget drops a job that has ended. The caller is updating it.
func (s *State) Forget(j *Job) {
	s.Discharge(j)
	s.Untie(j)
	s.Unbind(j)
	s.timers.set(&j.timer, model.Never)
	delete(s.Jobs, j.Spec.ID)
	delete(s.bySeq, j.Seq)
}

// JobOf returns the job that a holding is a part of.
func (s *State) JobOf(h *quota.Holding) *Job { return s.bySeq[h.Job] }

// AllJobs returns the jobs in the order of submission. Only rare events may call it.
func (s *State) AllJobs() []*Job { return slices.SortedFunc(maps.Values(s.Jobs), BySeq) }

// BySeq orders jobs by submission.
func BySeq(a, b *Job) int { return cmp.Compare(a.Seq, b.Seq) }

// Asked writes a demand for a sentence, by its GPUs if it has any.
func (s *State) Asked(demand resource.Demand) string {
	list := s.Reg.List(demand)
	if gpus := list[resource.GPU]; gpus > 0 || len(list) == 0 {
		return resource.Describe(resource.GPU, gpus)
	}
	return list.String()
}
