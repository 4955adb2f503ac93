package engine

import (
	"fmt"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// byJob returns the victims of a plan, those of one job together, in the order of their first.
func (p *eviction) byJob() (groups [][]*victim) {
	place := make(map[*job]int, len(p.victims))
	for _, v := range p.victims {
		i, ok := place[v.job]
		if !ok {
			i, place[v.job], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], v)
	}
	return groups
}

func (p *eviction) jobs() int { return len(p.byJob()) }

// mustWait reports whether some victim of a plan could not have its notice now.
func (e *Engine) mustWait(plan *eviction) bool {
	slots := e.policy.MaxEvicting - e.evicting
	for _, victims := range plan.byJob() {
		if victims[0].claim == nil && !victims[0].job.filed.evicting {
			if slots--; slots < 0 {
				return true
			}
		}
	}
	return plan.readyAt > e.now
}

// carryOut gives notice to as many victims as may stop now, and holds the room for the taker.
// The rest are only doomed: the plan is made again when their time comes.
func (e *Engine) carryOut(plan *eviction) {
	taker := plan.bid.job
	var doomed []model.JobID
	for _, victims := range plan.byJob() {
		j := victims[0].job
		switch {
		case victims[0].claim != nil:
			e.update(j, func() { e.release(j) })
			e.emitFor(j, model.Event{Topic: model.TopicReservation, Message: "loses the room held for it to a job within its guarantee"})
		case plan.readyAt > e.now || (e.evicting >= e.policy.MaxEvicting && !j.filed.evicting):
			doomed = append(doomed, j.Spec.ID)
		default:
			e.evict(victims, plan)
			if plan.outOfRank {
				taker.Pushed = e.epoch
			}
		}
	}
	e.claimRoom(taker, plan.bid.option, plan.holds, doomed, plan.readyAt)
}

// evict gives one job its notice: for all its workers, or for some spare ones.
func (e *Engine) evict(victims []*victim, plan *eviction) {
	j, taker := victims[0].job, plan.bid.job
	var workers []*worker
	var gpus resource.Amount
	main := victims[0]
	for _, v := range victims {
		for _, w := range v.swaps {
			e.tree.Swap(w.leaving, w.standIn)
			w.standIn.Leaf.Settle()
		}
		e.drawBudgets(v, 1)
		workers, gpus = append(workers, v.workers...), gpus+v.demand.At(resource.GPUIndex)
		if v.single == nil {
			main = v
		}
	}
	slices.SortFunc(workers, compareWorkers)
	e.publish()
	e.update(j, func() {
		if j.Pushed == e.epoch {
			j.Barred = e.epoch
		}
		j.Evictions++
		j.LastEviction = &model.Eviction{
			At: e.now, Cause: main.cause, For: taker.Spec.ID, ForName: taker.name(), ForQueue: taker.Spec.Queue,
			GPUs: model.Decimal(gpus), Ran: e.now.Sub(j.Started), Checkpoint: j.Spec.Checkpoint,
		}
		event := model.Event{Cause: main.cause, For: taker.name(), ForID: taker.Spec.ID}
		if main.single != nil {
			event.Message = fmt.Sprintf("gives up %d of %d workers", len(workers), len(j.workers))
		}
		e.preempt(j, event)
		if main.single != nil {
			e.stop(workers, main.cause)
			return
		}
		e.halt(j, model.Ending{State: model.Pending, Cause: main.cause})
		if i := slices.IndexFunc(plan.moves, func(m move) bool { return m.job == j }); i >= 0 {
			e.claimRoom(j, plan.moves[i].option, plan.moves[i].holds, nil, 0)
		}
	})
}
