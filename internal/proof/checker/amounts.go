package checker

import "allot.dev/allot/internal/resource"

// What a checked cluster may hold. The cards of one node are of one model.
const (
	MaxCards = 8
	ModelA   = "A"
	// ModelB is the one that MIG can cut.
	ModelB = "H100"
	// CardMemory is that of every card, or of none.
	CardMemory resource.Amount = 80 << 30
	// Licence is the one pool.
	Licence resource.Name = "licence"
)

const (
	gpu = iota
	cpu
	memory
	licence
	gpuA
	gpuB
	// The rest have no names: they are CPU and memory as parts of their node, counted in its GPUs.
	cpuPart
	memoryPart
	kinds
)

var names = [cpuPart]resource.Name{resource.GPU, resource.CPU, resource.Memory, Licence, "gpu/" + ModelA, "gpu/" + ModelB}

// unnamed marks a resource that a guarantee or limit leaves out.
const unnamed resource.Amount = -1

type amounts [kinds]resource.Amount

func (a amounts) plus(b amounts) amounts {
	for r := range a {
		a[r] += b[r]
	}
	return a
}

// exceeds reports whether adding ask to used passes the limit in something that is asked for.
func exceeds(used, ask, limit amounts) bool {
	for r := range limit {
		if limit[r] != unnamed && ask[r] > 0 && used[r]+ask[r] > limit[r] {
			return true
		}
	}
	return false
}

// unlimited names nothing.
var unlimited = amountsOf(nil, unnamed)

func amountsOf(list resource.List, absent resource.Amount) (a amounts) {
	a[cpuPart], a[memoryPart] = absent, absent
	for r, name := range names {
		v, ok := list[name]
		if a[r] = v; !ok {
			a[r] = absent
		}
	}
	return a
}

// on counts the GPUs under their model as well, and CPU and memory as parts of the node.
func (a amounts) on(n *node) amounts {
	a[gpuA], a[gpuB] = 0, 0
	a[n.model] = a[gpu]
	size := resource.Amount(max(len(n.Cards), 1)) * resource.Whole
	a[cpuPart], a[memoryPart] = partOf(a[cpu], n.cpu, size), partOf(a[memory], n.memory, size)
	return a
}

// partOf scales a part of all to a part of size, rounded up. What a node does not count is no part of it.
func partOf(part, all, size resource.Amount) resource.Amount {
	if all == 0 || all == resource.Largest {
		return 0
	}
	return (min(part, all)*size + all - 1) / all
}

// load is what one worker counts for in a share.
func (a amounts) load() resource.Amount { return max(a[gpu], a[cpuPart], a[memoryPart]) }

// gpus is how many a guarantee is of, whether it names models or not.
func (a amounts) gpus() resource.Amount {
	if a[gpu] != unnamed {
		return a[gpu]
	}
	return max(a[gpuA], 0) + max(a[gpuB], 0)
}

func (a amounts) namesGPUs() bool { return max(a[gpu], a[gpuA], a[gpuB]) != unnamed }
