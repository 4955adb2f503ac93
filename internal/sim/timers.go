package sim

import (
	"container/heap"

	"allot.dev/allot/internal/model"
)

// timer is something that the world will do. Timers of one instant fire in the order in which they were set.
type timer struct {
	at   model.Time
	seq  uint64
	fire func()
}

func (t *timer) cancel() {
	if t != nil {
		t.fire = nil
	}
}

type timers struct {
	heap timerHeap
	seq  uint64
}

func (t *timers) set(at model.Time, fire func()) *timer {
	if at == model.Never {
		return nil
	}
	t.seq++
	added := &timer{at, t.seq, fire}
	heap.Push(&t.heap, added)
	return added
}

func (t *timers) next() model.Time {
	for len(t.heap) > 0 {
		if t.heap[0].fire != nil {
			return t.heap[0].at
		}
		heap.Pop(&t.heap)
	}
	return model.Never
}

// fireTimers fires those that are due, and reports whether there were any.
func (w *world) fireTimers() (fired bool) {
	for w.timers.next() <= w.now {
		heap.Pop(&w.timers.heap).(*timer).fire()
		fired = true
	}
	return fired
}

type timerHeap []*timer

func (h timerHeap) Len() int      { return len(h) }
func (h timerHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *timerHeap) Push(t any)   { *h = append(*h, t.(*timer)) }

func (h timerHeap) Less(i, j int) bool {
	return h[i].at < h[j].at || (h[i].at == h[j].at && h[i].seq < h[j].seq)
}

func (h *timerHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
