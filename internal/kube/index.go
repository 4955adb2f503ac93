package kube

// index is a map of maps that keeps no empty one.
type index[Outer, Inner comparable, V any] map[Outer]map[Inner]V

func (x index[Outer, Inner, V]) put(outer Outer, inner Inner, value V) {
	if x[outer] == nil {
		x[outer] = map[Inner]V{}
	}
	x[outer][inner] = value
}

func (x index[Outer, Inner, V]) remove(outer Outer, inner Inner) {
	if delete(x[outer], inner); len(x[outer]) == 0 {
		delete(x, outer)
	}
}

// assign sets a key, or deletes it if the value is nil.
func assign[K comparable, V any](m map[K]*V, key K, value *V) {
	if value == nil {
		delete(m, key)
	} else {
		m[key] = value
	}
}
