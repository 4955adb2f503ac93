// Package sorted keeps small sets in order, in plain slices.
//
// The scheduler's sets grow at one end and shrink at the other, which a slice
// does in constant time and with none of a tree's allocations.
package sorted

import "slices"

// Insert adds v to s, which compare orders totally.
func Insert[T comparable](s []T, v T, compare func(a, b T) int) []T {
	if len(s) == 0 || compare(s[len(s)-1], v) < 0 {
		return append(s, v)
	}
	i, _ := slices.BinarySearchFunc(s, v, compare)
	return slices.Insert(s, i, v)
}

// Remove takes v out of s, if it is there. What compare says of v must not have changed.
func Remove[T comparable](s []T, v T, compare func(a, b T) int) []T {
	i, found := slices.BinarySearchFunc(s, v, compare)
	if !found {
		return s
	}
	if i >= len(s)/2 {
		return slices.Delete(s, i, i+1)
	}
	copy(s[1:], s[:i])
	clear(s[:1])
	return s[1:]
}

// Without takes v out of s, which need not be sorted, and keeps the order of the rest.
func Without[T comparable](s []T, v T) []T {
	if i := slices.Index(s, v); i >= 0 {
		return slices.Delete(s, i, i+1)
	}
	return s
}
