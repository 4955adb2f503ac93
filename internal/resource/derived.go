package resource

import "strings"

// Derived resources are amounts that a worker is charged beside what it holds. Nobody asks for one, and no List shows one.
const derivedPrefix = "\x00"

// The derived resources.
const (
	// CPUPart and MemoryPart are a worker's parts of its node's CPUs and memory, counted in that node's GPUs.
	CPUPart    Name = derivedPrefix + "cpuPart"
	MemoryPart Name = derivedPrefix + "memoryPart"
	// UnaskedCPU and UnaskedMemory are what it got as its cards' share of the node.
	UnaskedCPU    Name = derivedPrefix + "unaskedCpu"
	UnaskedMemory Name = derivedPrefix + "unaskedMemory"
)

const dominantPrefix = derivedPrefix + "dominant/"

// NoGPU stands for the model of a node that has no cards. Such a node counts as one GPU.
const NoGPU = "(none)"

// Fine is how many units of a dominant share make a thousandth of a GPU. A week's decay needs that many digits.
const Fine Amount = 1_000_000

// DominantOf names a worker's largest part of any resource of its node, counted in that node's GPUs of a model.
func DominantOf(model string) Name { return Name(dominantPrefix + model) }

// Dominant returns the model whose dominant share n names, if it names one.
func (n Name) Dominant() (string, bool) { return strings.CutPrefix(string(n), dominantPrefix) }

func (n Name) derived() bool { return strings.HasPrefix(string(n), derivedPrefix) }
