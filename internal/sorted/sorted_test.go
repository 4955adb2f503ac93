package sorted

import (
	"cmp"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var set []int
		members := map[int]bool{}
		for _, v := range rapid.SliceOf(rapid.IntRange(-20, 20)).Draw(t, "steps") {
			if v > 0 && !members[v] {
				set, members[v] = Insert(set, v, cmp.Compare), true
			} else if v < 0 {
				set = Remove(set, -v, cmp.Compare)
				delete(members, -v)
			}
			if want := slices.Sorted(maps.Keys(members)); !slices.Equal(set, want) {
				t.Fatalf("got %v, want %v", set, want)
			}
		}
	})
}
