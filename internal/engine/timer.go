package engine

import (
	"cmp"
	"container/heap"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/placement"
)

// timer is the next time at which a job or a leaf needs attention.
type timer struct {
	at    model.Time
	place int // in the heap, plus one; zero while it is not set
	job   *job
	leaf  *queue
}

type timerHeap []*timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, k int) bool {
	a, b := h[i], h[k]
	if a.at != b.at {
		return a.at < b.at
	}
	return cmp.Less(a.seq(), b.seq())
}

// seq orders the timers of one instant. Leaves' timers only wake classes, so their order does not matter.
func (t *timer) seq() uint64 {
	if t.job == nil {
		return 0
	}
	return t.job.Seq
}

func (h timerHeap) Swap(i, k int) {
	h[i], h[k] = h[k], h[i]
	h[i].place, h[k].place = i+1, k+1
}

func (h *timerHeap) Push(x any) {
	t := x.(*timer)
	*h = append(*h, t)
	t.place = len(*h)
}

func (h *timerHeap) Pop() any {
	t := (*h)[len(*h)-1]
	*h, t.place = (*h)[:len(*h)-1], 0
	return t
}

// set moves a timer; model.Never stops it.
func (h *timerHeap) set(t *timer, at model.Time) {
	moved := t.at != at
	t.at = at
	switch {
	case t.place == 0 && at != model.Never:
		heap.Push(h, t)
	case t.place > 0 && at == model.Never:
		heap.Remove(h, t.place-1)
	case t.place > 0 && moved:
		heap.Fix(h, t.place-1)
	}
}

func (h timerHeap) next() model.Time {
	if len(h) == 0 {
		return model.Never
	}
	return h[0].at
}

// ringTimers deals with all that has fallen due.
func (e *Engine) ringTimers() {
	e.expireOverrides()
	for e.timers.next() <= e.now {
		t := e.timers[0]
		e.timers.set(t, model.Never)
		if t.leaf != nil {
			e.wakeBlocked(t.leaf.classes)
			t.leaf.reserved++
			t.leaf.touch()
			continue
		}
		e.update(t.job, func() { e.enforceDeadlines(t.job) })
		e.shiftAll(t.job.workers)
		e.changed()
	}
}

// schedule sets a job's timer to the first of its deadlines.
func (e *Engine) schedule(j *job) {
	if j.timer.place > 0 && j.timer.at <= e.now {
		return // It has yet to ring, and is set again then.
	}
	next := model.Never
	upcoming := func(at model.Time) {
		if at > e.now {
			next = min(next, at)
		}
	}
	upcoming(j.NotBefore)
	if j.runs() {
		upcoming(j.maturesAt())
		upcoming(j.SparedUntil)
		next = min(next, j.deadline())
	}
	for _, w := range j.workers {
		next = min(next, w.repeatAt, w.overdueAt())
	}
	if r := j.reservation; r != nil {
		upcoming(j.leaf.RunsOut())
		if r.Firm {
			upcoming(r.ReviewAt)
		} else {
			upcoming(e.lendsAt(r))
			if r.book == placement.Lent && !r.open {
				next = min(next, max(r.readyAt.Add(-e.policy.MinRuntime), e.now+1))
			}
		}
	}
	e.timers.set(&j.timer, next)
}
