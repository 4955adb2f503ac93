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
}

// sources returns the lists that hold all the uncovered victims of a preemptor, the likeliest first.
func sources(s *state.State, t *state.Preemptor) (found []source) {
	leaf := t.Job.Leaf
	for q := leaf; q.Parent != nil; q = q.Parent {
		if t.Owed > 0 && q.Depth == 1 { // One list of all has the least to lose first.
			found = append(found, source{jobs: &s.Root().Borrowers})
		} else if t.Owed < q.Depth {
			for _, rival := range rivals(s, t, q) {
				found = append(found, source{jobs: &rival.Borrowers})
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
	slices.SortFunc(users, func(a, b *state.Account) int { return rules.CompareUsers(b.Books, a.Books, t.Model) })
	for _, user := range users {
		found = append(found, source{jobs: &user.Preemptible})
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
	sides map[side]*bounds
	// richest has, for a leaf and a model, the users who could best spare some.
	richest map[side][]*state.Account
}

type side struct {
	queue *state.Queue
	model quota.Model
}

// bounds has the largest size that is known to have a victim among a queue's siblings, and the least known to have none.
type bounds struct{ has, lacks resource.Amount }

// NewProspects returns the prospects as things stand.
func NewProspects(s *state.State) *Prospects {
	return &Prospects{s, map[side]*bounds{}, map[side][]*state.Account{}}
}

// Has reports whether a bid that is within no guarantee has some victim that it could give notice now.
func (p *Prospects) Has(b *state.Bid) bool {
	t, leaf := b.Preemptor(), b.Job.Leaf
	if t.NonPreempting || t.ReclaimsOnly {
		return false
	}
	for q := leaf; q.Parent != nil; q = q.Parent {
		known := p.sides[side{q, t.Model}]
		if known == nil {
			known = &bounds{-1, resource.Unbounded}
			p.sides[side{q, t.Model}] = known
		}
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
	return (t.FirstTurn && p.among(&t, b.Job.User().Preemptible)) ||
		slices.ContainsFunc(p.richestIn(leaf, t.Model, t.FirstTurn), func(user *state.Account) bool { return p.among(&t, user.Preemptible) })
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

func (p *Prospects) richestIn(leaf *state.Queue, m quota.Model, all bool) []*state.Account {
	const most = 4
	if all || len(leaf.Users) <= most {
		return leaf.Users
	}
	if p.richest[side{leaf, m}] == nil {
		users := slices.SortedFunc(slices.Values(leaf.Users), func(a, b *state.Account) int { return rules.CompareUsers(b.Books, a.Books, m) })
		p.richest[side{leaf, m}] = users[:most]
	}
	return p.richest[side{leaf, m}]
}
