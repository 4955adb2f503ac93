package resource

import "slices"

// Index is a resource's place in a Vector. Indexes depend on the order in
// which names were first seen, so no decision may depend on their order.
type Index int32

// The indexes that are the same in every Registry.
const (
	GPUIndex Index = iota
	GPUMemoryIndex
	CPUIndex
	MemoryIndex
	CPUPartIndex
	MemoryPartIndex
	UnaskedCPUIndex
	UnaskedMemoryIndex
)

// Registry gives each name an Index.
type Registry struct {
	names   []Name
	indexes map[Name]Index
}

// NewRegistry returns a registry that knows the fixed indexes.
func NewRegistry() *Registry {
	r := &Registry{indexes: map[Name]Index{}}
	for _, n := range []Name{GPU, GPUMemory, CPU, Memory, CPUPart, MemoryPart, UnaskedCPU, UnaskedMemory} {
		r.Index(n)
	}
	return r
}

// Index returns n's index, and gives it one if it has none.
func (r *Registry) Index(n Name) Index {
	i, ok := r.indexes[n]
	if !ok {
		i = Index(len(r.names))
		r.names = append(r.names, n)
		r.indexes[n] = i
	}
	return i
}

// Name returns the name at an index.
func (r *Registry) Name(i Index) Name { return r.names[i] }

// Len returns how many names are known.
func (r *Registry) Len() int { return len(r.names) }

// Parts indexes every entry of l, zeros too.
func (r *Registry) Parts(l List) Demand {
	d := make(Demand, 0, len(l))
	for _, n := range l.Names() {
		d = append(d, Part{r.Index(n), l[n]})
	}
	slices.SortFunc(d, func(a, b Part) int { return int(a.Index - b.Index) })
	return d
}

// Demand indexes the entries of l that are above zero.
func (r *Registry) Demand(l List) Demand {
	return slices.DeleteFunc(r.Parts(l), func(p Part) bool { return p.Amount <= 0 })
}

// List names the parts of d that are not derived.
func (r *Registry) List(d Demand) List {
	if len(d) == 0 {
		return nil
	}
	l := make(List, len(d))
	for _, p := range d {
		if name := r.names[p.Index]; !name.derived() {
			l[name] = p.Amount
		}
	}
	if len(l) == 0 {
		return nil
	}
	return l
}

// Part is an amount of one resource.
type Part struct {
	Index  Index
	Amount Amount
}

// Demand is a few parts, sorted by index. It is never changed once made.
type Demand []Part

// At returns the amount of one resource.
func (d Demand) At(i Index) Amount {
	for _, p := range d {
		if p.Index == i {
			return p.Amount
		}
	}
	return 0
}

// Within reports whether d has no more of anything than other.
func (d Demand) Within(other Demand) bool {
	return !slices.ContainsFunc(d, func(p Part) bool { return p.Amount > other.At(p.Index) })
}

// Plus returns d + times×other, saturating. times must not be negative.
func (d Demand) Plus(other Demand, times int) Demand {
	if times == 0 {
		return d
	}
	if len(d) == 0 && times == 1 {
		return other
	}
	sum := make(Demand, 0, max(len(d), len(other)))
	for _, p := range other {
		for len(d) > 0 && d[0].Index < p.Index {
			sum, d = append(sum, d[0]), d[1:]
		}
		p.Amount = MulDiv(p.Amount, Amount(times), 1)
		if len(d) > 0 && d[0].Index == p.Index {
			p.Amount, d = p.Amount.Plus(d[0].Amount), d[1:]
		}
		sum = append(sum, p)
	}
	return append(sum, d...)
}

// Vector is an amount for each index; those beyond its length are zero.
type Vector []Amount

// At returns the amount of one resource.
func (v Vector) At(i Index) Amount {
	if int(i) < len(v) {
		return v[i]
	}
	return 0
}

// Set stores the amount of one resource.
func (v *Vector) Set(i Index, a Amount) {
	if missing := int(i) + 1 - len(*v); missing > 0 {
		*v = append(*v, make(Vector, missing)...)
	}
	(*v)[i] = a
}

// Add adds times×d, which may be negative.
func (v *Vector) Add(d Demand, times int) {
	for _, p := range d {
		if int(p.Index) >= len(*v) {
			v.Set(p.Index, 0)
		}
		(*v)[p.Index] += p.Amount * Amount(times)
	}
}

// Demand returns the amounts that are above zero.
func (v Vector) Demand() Demand {
	var d Demand
	for i, a := range v {
		if a > 0 {
			d = append(d, Part{Index(i), a})
		}
	}
	return d
}
