package preempt

import (
	"slices"

	"allot.dev/allot/internal/engine/rules"
	"allot.dev/allot/internal/engine/state"
	"allot.dev/allot/internal/quota"
	"allot.dev/allot/internal/resource"
)

// source is a list of jobs among which a preemptor may have victims, the likeliest last.
type source struct {
	jobs *[]*state.Job
	// below ends the list at the preemptor's own priority.
	below bool
	// forShare says that only a share or a turn can take from it. Nothing promises when, so a short look will do.
	forShare bool
}

// sources returns the lists that hold all the uncovered victims of a preemptor, the likeliest first.
func sources(s *state.State, t *state.Preemptor) (found []source) {
	leaf := t.Job.Leaf
	for q := leaf; q.Parent != nil; q = q.Parent {
		if t.Owed > 0 && q.Depth == 1 { // One list of all has the least to lose first.
			found = append(found, source{jobs: &s.Root().Borrowers})
		} else if t.Owed < q.Depth {
			for _, rival := range rivals(s, t, q) {
				found = append(found, source{jobs: &rival.Borrowers, forShare: quota.CompareTiers(q.Queue, rival.Queue) == 0})
			}
		}
	}
	if n := len(leaf.Running); n > 0 && leaf.Running[n-1].Priority() < t.Priority {
		found = append(found, source{jobs: &leaf.Running, below: true})
	}
	var users []*state.Account
	for _, user := range leaf.Users {
		if s.Steps++; anyOf(s, t, user.Preemptible) {
			users = append(users, user)
		}
	}
	slices.SortFunc(users, func(a, b *state.Account) int { return rules.CompareUsers(b.Books, a.Books, 0, 0, t.Model) })
	for _, user := range users {
		found = append(found, source{jobs: &user.Preemptible, forShare: true})
	}
	return found
}

// rivals returns the siblings of q whose borrowers a preemptor beneath q might evict, the last in order first.
func rivals(s *state.State, t *state.Preemptor, q *state.Queue) (found []*state.Queue) {
	for _, sibling := range q.Parent.Children {
		if s.Steps++; sibling != q && anyOf(s, t, sibling.Borrowers) {
			found = append(found, sibling)
		}
	}
	slices.SortFunc(found, func(a, b *state.Queue) int { return quota.Compare(b.Queue, a.Queue, t.Model) })
	return found
}

// anyOf reports whether the rules might let a preemptor evict one of some jobs, which are all of one side or user.
func anyOf(s *state.State, t *state.Preemptor, jobs []*state.Job) bool {
	return len(jobs) > 0 && s.Judge(t, state.Cut{Job: jobs[0], Ideal: true}).Cause != ""
}

// Prospects tells which bids have any victim at all, far more quickly than a search for each.
// It holds only while nothing changes.
type Prospects struct {
	*state.State
	// What is known holds for one model, and is by queue. Ask about one model after another.
	model quota.Model
	known []prospect
}

// prospect has the largest size that is known to have a victim among a queue's siblings, and the least known to have none.
type prospect struct {
	has, lacks resource.Amount
	// richest are the users of a leaf who could best spare some of the model.
	richest []*state.Account
}

// NewProspects returns the prospects as things stand.
func NewProspects(s *state.State) *Prospects {
	return &Prospects{State: s}
}

// Has reports whether a bid that is within no guarantee has some victim that it could give notice now.
func (p *Prospects) Has(b *state.Bid) bool {
	t, leaf := b.Preemptor(), b.Job.Leaf
	if t.NonPreempting || t.ReclaimsOnly {
		return false
	}
	if p.known == nil || p.model != t.Model {
		p.model, p.known = t.Model, slices.Repeat([]prospect{{has: -1, lacks: resource.Unbounded}}, len(p.Queues))
	}
	for q := leaf; q.Parent != nil; q = q.Parent {
		known := &p.known[q.ID]
		if t.Size > known.has && t.Size < known.lacks {
			if slices.ContainsFunc(q.Parent.Children, func(rival *state.Queue) bool { return rival != q && p.among(&t, rival.Borrowers) }) {
				known.has = t.Size
			} else {
				known.lacks = t.Size
			}
		}
		if t.Size <= known.has {
			return true
		}
	}
	for _, j := range slices.Backward(leaf.Running) {
		if j.Priority() >= t.Priority {
			break
		}
		if p.yields(&t, j) {
			return true
		}
	}
	return slices.ContainsFunc(p.richestIn(leaf, t.FirstTurn), func(user *state.Account) bool { return p.among(&t, user.Preemptible) })
}

func (p *Prospects) among(t *state.Preemptor, jobs []*state.Job) bool {
	return anyOf(p.State, t, jobs) && slices.ContainsFunc(jobs, func(j *state.Job) bool { return p.yields(t, j) })
}

func (p *Prospects) yields(t *state.Preemptor, j *state.Job) bool {
	if p.Steps++; j.Doomed > 0 || p.Tree.Size(j.Holds(), t.Model) == 0 {
		return false
	}
	verdict := p.Judge(t, state.Least(j))
	return verdict.Cause != "" && verdict.At <= p.Now
}

// richestIn returns a few users of a leaf with the highest shares, or with all everyone, who have a job old enough to give way.
func (p *Prospects) richestIn(leaf *state.Queue, all bool) []*state.Account {
	const most = 2
	known := &p.known[leaf.ID]
	if known.richest == nil {
		known.richest = []*state.Account{}
		for _, user := range leaf.Users {
			if slices.ContainsFunc(user.Preemptible, func(j *state.Job) bool {
				return j.Started.Add(p.Policy.RebalanceAfter) <= p.Now && p.Tree.Size(j.Holds(), p.model) > 0
			}) {
				known.richest = append(known.richest, user)
			}
		}
		slices.SortFunc(known.richest, func(a, b *state.Account) int { return rules.CompareUsers(b.Books, a.Books, 0, 0, p.model) })
	}
	if all {
		return known.richest
	}
	return known.richest[:min(len(known.richest), most)]
}
