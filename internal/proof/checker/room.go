package checker

import (
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// space is what is free on one node. It is below zero where the node is overfilled.
type space struct {
	node        *model.Node
	closed      bool
	cards       [MaxCards]resource.Amount
	cpu, memory resource.Amount
}

type room []space

// hardware is the cluster with every node and card in service, and nothing on it.
func (c *Checker) hardware() room {
	r := make(room, len(c.nodes))
	for n := range c.nodes {
		node := &c.nodes[n]
		capacity := amountsOf(node.Capacity, resource.Largest)
		r[n] = space{node: node, cpu: capacity[cpu], memory: capacity[memory]}
		for card := range node.Cards {
			r[n].cards[card] = resource.Whole
		}
	}
	return r
}

// room is what the occupants and these workers leave free on the hardware in service.
func (c *Checker) room(s scene) room {
	r := c.hardware()
	for n := range r {
		r[n].closed = r[n].node.Down || r[n].node.Cordoned
		for i, card := range r[n].node.Cards {
			if card.Out != "" {
				r[n].cards[i] = 0
			}
		}
	}
	for _, o := range c.occupants {
		r[c.node(o.Node)].take(o.GPUs, amountsOf(o.Resources, 0))
	}
	for _, w := range s {
		r[w.node].take(w.cards, w.use)
	}
	return r
}

// take books a worker, and reports whether there was room for it.
func (s *space) take(cards []int, use amounts) bool {
	s.cpu -= use[cpu]
	s.memory -= use[memory]
	ok := !s.closed && (use[cpu] == 0 || s.cpu >= 0) && (use[memory] == 0 || s.memory >= 0)
	for _, card := range cards {
		s.cards[card] -= min(use[gpu], resource.Whole)
		ok = ok && s.cards[card] >= 0
	}
	return ok
}

// takes books workers where they are, and reports whether there was room for all.
func (r room) takes(s scene) bool {
	ok := true
	for _, w := range s {
		ok = r[w.node].take(w.cards, w.use) && ok
	}
	return ok
}

// choices lists the ways to find this much GPU on the node. Free whole cards are all alike.
func (s *space) choices(need resource.Amount) [][]int {
	if need == 0 {
		return [][]int{nil}
	}
	var ways [][]int
	var whole []int
	for card, free := range s.cards {
		if free == resource.Whole {
			whole = append(whole, card)
		}
		if free >= need && need < resource.Whole && !slices.Contains(s.cards[:card], free) {
			ways = append(ways, []int{card})
		}
	}
	if n := int(need / resource.Whole); n > 0 && n <= len(whole) {
		ways = append(ways, whole[:n])
	}
	return ways
}

func suits(shape *model.Shape, node *model.Node) bool {
	for label, value := range shape.Selector {
		if node.Labels[label] != value {
			return false
		}
	}
	return len(shape.Models) == 0 || slices.Contains(shape.Models, modelOf(node))
}

func together(level model.Level, a, b *model.Node) bool {
	switch level {
	case "":
		return true
	case model.WithinNode:
		return a.Name == b.Name
	default:
		return a.Labels[string(level)] == b.Labels[string(level)]
	}
}

// fits tries every way to place one worker of j for each entry of groups, beside those that it has,
// and reports whether accept likes what one of them takes.
func (r room) fits(j *job, groups []int, beside scene, accept func(ask amounts) bool) bool {
	var place func(i, previous int, anchor *model.Node, ask amounts) bool
	place = func(i, previous int, anchor *model.Node, ask amounts) bool {
		if i == len(groups) {
			return accept(ask)
		}
		shape := &j.spec.Groups[groups[i]].Shape
		need := amountsOf(shape.Resources, 0)
		if i == 0 || groups[i] != groups[i-1] {
			previous = 0 // Equal workers need only be tried in one order.
		}
		for n := previous; n < len(r); n++ {
			before := r[n]
			if !suits(shape, before.node) || (anchor != nil && !together(j.spec.Within, anchor, before.node)) {
				continue
			}
			for _, cards := range before.choices(need[gpu]) {
				found := r[n].take(cards, need) && place(i+1, n, before.node, ask.plus(need.on(before.node)))
				if r[n] = before; found {
					return true
				}
			}
		}
		return false
	}
	if len(beside) > 0 {
		return place(0, 0, r[beside[0].node].node, amounts{})
	}
	return place(0, 0, nil, amounts{})
}

// workerAt checks that a placement is what the group asks for, and returns it as a worker; nil if it is not.
func (c *Checker) workerAt(j *job, group int, p model.Placement) *worker {
	n := c.node(p.Node)
	if n < 0 || group >= len(j.spec.Groups) {
		c.fail(NeverOverbooked, "wrong placement", "%s is given %v for group %d, which does not exist", j, p, group)
		return nil
	}
	shape, node := &j.spec.Groups[group].Shape, &c.nodes[n]
	need := amountsOf(shape.Resources, 0)
	cards := slices.Compact(slices.Sorted(slices.Values(p.GPUs)))
	missing := slices.ContainsFunc(cards, func(card int) bool { return card < 0 || card >= len(node.Cards) })
	if missing || !suits(shape, node) || len(cards) != int((need[gpu]+resource.Whole-1)/resource.Whole) {
		c.fail(NeverOverbooked, "wrong placement", "%s asks for %v, and is given cards %v of %s", j, shape.Resources, p.GPUs, p.Node)
		return nil
	}
	return &worker{job: j, ref: model.WorkerRef{Slot: model.Slot{Group: group}}, node: n, cards: cards, use: need.on(node)}
}

func (c *Checker) holds(j *job, r *model.Reservation) scene {
	if r == nil {
		return nil
	}
	var s scene
	for _, hold := range r.Holds {
		if w := c.workerAt(j, hold.Group, hold.Placement); w != nil {
			w.held = true
			s = append(s, w)
		}
	}
	return s
}

// taken is all the room that j may be kept from: what is in use, and what is held for others.
func (c *Checker) taken(j *job) scene { return c.workers.with(c.gone).with(c.heldForOthers(j, false)) }

// claimed is the part of taken that counts against the limits of users and arrays.
func (c *Checker) claimed(j *job) scene { return c.workers.with(c.gone).with(c.heldForOthers(j, true)) }

// heldForOthers returns the room that is held for jobs but j: all of it, or the firm alone.
func (c *Checker) heldForOthers(j *job, firmOnly bool) scene {
	var s scene
	for _, other := range c.jobs {
		if other != j && (other.firm() || !firmOnly) {
			s = append(s, c.holds(other, other.record.Reservation)...)
		}
	}
	return s
}
