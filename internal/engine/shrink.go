package engine

import (
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/placement"
)

// mostCoresTried bounds the choices of minimum gang that are tried for one elastic victim.
const mostCoresTried = 8

// shrinkInstead takes only spare workers from each elastic victim whose minimum gang is not in the way.
// The search for victims cannot see this: it chooses the spare workers before it knows where the taker goes.
func (s *search) shrinkInstead(met func() bool) {
	for _, v := range slices.Clone(s.victims) {
		j := v.job
		if v.single != nil || v.claim != nil || v.cause == model.CauseMove || len(j.shares) < 2 || !slices.Contains(s.victims, v) {
			continue
		}
		taken := slices.DeleteFunc(slices.Clone(j.workers), func(w *worker) bool { return !w.taken })
		for first := range min(len(taken), mostCoresTried) {
			if rest, ok := s.keepCore(j, slices.Concat(taken[first:], taken[:first]), met); ok && s.takeOnly(j, rest, met) {
				s.spare(0, met)
				break
			}
		}
	}
}

// keepCore looks, in order, for a minimum gang among a job's taken workers that could stay, and returns the others.
func (s *search) keepCore(j *job, taken []*worker, met func() bool) (rest []*worker, ok bool) {
	putBack := func(w *worker, books placement.Books, sign int) {
		s.cluster.Book(w.alloc, books)
		j.leaf.Try(w.charge, sign)
	}
	lacks := j.needed()
	for _, w := range taken {
		if lacks[w.Group] > 0 {
			if putBack(w, running, 1); met() {
				lacks[w.Group]--
				defer putBack(w, placement.Present, -1)
				continue
			}
			putBack(w, placement.Present, -1)
		}
		rest = append(rest, w)
	}
	return rest, slices.Max(lacks) == 0 && len(rest) < len(taken)
}

// takeOnly replaces the victims from one job by these spare workers, if the rules allow it.
func (s *search) takeOnly(j *job, spare []*worker, met func() bool) bool {
	before := slices.DeleteFunc(slices.Clone(s.victims), func(v *victim) bool { return v.job != j })
	for _, v := range slices.Backward(before) {
		s.giveBack(v)
	}
	from := len(s.victims)
	if s.clear(s.appendWays(nil, j, spare), met) && !j.trial.whole {
		return true
	}
	s.giveBackTo(from)
	for _, v := range before {
		s.take(v)
	}
	return false
}
