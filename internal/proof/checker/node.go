package checker

import (
	"fmt"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

type node struct {
	model.Node
	// model is gpuA or gpuB, and gpu for a node with no cards.
	model       int
	cpu, memory resource.Amount
	// kind is the same for nodes that differ in name alone.
	kind int
}

// setNode adds or replaces a node, and returns its place.
func (c *Checker) setNode(given model.Node) int {
	capacity := amountsOf(given.Capacity, resource.Largest)
	n := &node{Node: given, model: gpu, cpu: capacity[cpu], memory: capacity[memory]}
	if len(n.Cards) > 0 {
		n.model = map[string]int{ModelA: gpuA, ModelB: gpuB}[n.Cards[0].Model]
	}
	if n.openFor(c.now) == 0 {
		c.closedAt = c.now
	}
	given.Name = ""
	key := fmt.Sprint(given)
	if c.kinds[key] == 0 {
		c.kinds[key] = len(c.kinds) + 1
	}
	n.kind = c.kinds[key]
	if c.node(n.Name) < 0 {
		c.places[n.Name], c.nodes = len(c.nodes), append(c.nodes, nil)
	}
	c.nodes[c.places[n.Name]] = n
	return c.places[n.Name]
}

func (c *Checker) node(name model.NodeName) int {
	if place, ok := c.places[name]; ok {
		return place
	}
	return -1
}

// capacity is all that the cluster has, at the most and at the least: no rule says whether
// nodes that are cordoned or in a window, and cards that are out, count as live.
func (c *Checker) capacity() (most, least amounts) {
	for _, n := range c.nodes {
		if n.Down {
			continue
		}
		has := amounts{gpu: resource.Amount(len(n.Cards)) * resource.Whole, cpu: n.cpu, memory: n.memory}
		most = most.plus(has.on(n))
		for i := range n.Cards {
			if n.Cards[i].Out != "" {
				has[gpu] -= resource.Whole
			}
		}
		if !n.Cordoned && n.openFor(c.now) > 0 {
			least = least.plus(has.on(n))
		}
	}
	most[licence], least[licence] = c.config.Policy.Pools[Licence], c.config.Policy.Pools[Licence]
	return most, least
}
