package engine

import (
	"cmp"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/placement"
	"allot.dev/allot/internal/resource"
)

// Queues returns every queue, depth first and in the configured order.
func (e *Engine) Queues(now model.Time) []model.QueueStatus {
	e.advance(now)
	borrowed := make([]resource.Vector, len(e.queues))
	for _, j := range e.borrowers {
		for _, s := range j.shares {
			for q := j.leaf; q.Depth > s.Cover && s.Cover < j.leaf.Safe; q = q.parent {
				borrowed[q.ID].Add(s.Demand, 1)
			}
		}
	}
	statuses := make([]model.QueueStatus, 0, len(e.queues)-1)
	for _, q := range e.queues[1:] {
		if q.Removed && q.waitingJobs+q.runningJobs == 0 {
			continue
		}
		status := model.QueueStatus{
			Path: q.Path, Leaf: q.Leaf(), Settings: q.Settings, Removed: q.Removed,
			Guarantee: e.reg.List(q.Guarantee), Shrunk: !slices.Equal(q.Guarantee, q.Promised),
			Used: e.reg.List(q.Present.Demand()), Borrowed: e.reg.List(q.beyondGuarantee(borrowed[q.ID])),
			Demand: e.reg.List(q.Demand()), FairShare: e.reg.List(q.FairShare()),
			Running: q.runningJobs, Waiting: q.waitingJobs,
		}
		for _, o := range e.overrides {
			if o.Queue == q.Path {
				status.Overrides = append(status.Overrides, o)
			}
		}
		if q.Settings.Budget != nil {
			status.BudgetSpent, status.BudgetRenews = q.Spent(), q.Renews()
		}
		statuses = append(statuses, status)
	}
	return statuses
}

// beyondGuarantee returns what q uses beyond its guarantee: for the resources that the guarantee names,
// the difference, and for the rest what its borrowing jobs hold.
func (q *queue) beyondGuarantee(borrowed resource.Vector) resource.Demand {
	for _, g := range q.Guarantee {
		borrowed.Set(g.Index, q.Present.At(g.Index)-g.Amount)
	}
	return borrowed.Demand()
}

// Nodes returns every node, by name.
func (e *Engine) Nodes() []model.NodeStatus { return e.NodesFrom(0, len(e.cluster.Nodes())) }

// NodesFrom returns a page of Nodes, so that a large cluster can be read between decisions.
func (e *Engine) NodesFrom(first, count int) []model.NodeStatus {
	nodes := e.cluster.Nodes()
	nodes = nodes[min(first, len(nodes)):]
	nodes = nodes[:min(count, len(nodes))]
	var waiting []*placement.Shape
	for _, k := range e.kinds.byID {
		if k != nil {
			for _, part := range k.request.Parts {
				waiting = append(waiting, part.Shape)
			}
		}
	}
	slices.SortFunc(waiting, compareShapes)
	waiting = slices.Compact(waiting)

	statuses := make([]model.NodeStatus, 0, len(nodes))
	for _, n := range nodes {
		status := model.NodeStatus{Node: *n.Spec(), Allocatable: n.Allocatable(), Stranded: e.cluster.Stranded(n, waiting)}
		var used resource.Demand
		h := e.host(n)
		for _, w := range h.workers {
			used = used.Plus(w.charge, 1)
			status.Holders = append(status.Holders, w.job.holder(w.Placement, false))
		}
		for _, o := range h.occupants {
			used = used.Plus(o.alloc.Charge(), 1)
			status.Holders = append(status.Holders, model.Holder{Occupant: cmp.Or(o.About, string(o.ID)), Placement: o.Placement})
		}
		for _, r := range h.reservations {
			for _, held := range r.holds {
				if held.alloc.Node == n {
					status.Holders = append(status.Holders, r.job.holder(held.alloc.Placement(), true))
				}
			}
		}
		status.Used = e.reg.List(used)
		statuses = append(statuses, status)
	}
	return statuses
}

func compareShapes(a, b *placement.Shape) int { return cmp.Compare(a.Key(), b.Key()) }

func (j *job) holder(p model.Placement, reserved bool) model.Holder {
	return model.Holder{Job: j.Spec.ID, Name: j.name(), Queue: j.Spec.Queue, User: j.Spec.User, State: j.State, Reserved: reserved, Placement: p}
}
