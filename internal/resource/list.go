package resource

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// List is amounts by name. In JSON the amounts are quantities: {"gpu":"0.5","memory":"8Gi"}.
type List map[Name]Amount

// Names returns the names in a fixed order: gpu first, the rest sorted.
func (l List) Names() []Name {
	return slices.SortedFunc(maps.Keys(l), CompareNames)
}

// CompareNames puts gpu first and the rest in byte order.
func CompareNames(a, b Name) int {
	switch {
	case a == b:
		return 0
	case a == GPU:
		return -1
	case b == GPU:
		return 1
	}
	return strings.Compare(string(a), string(b))
}

// With returns a copy of l in which the entries of other replace its own.
func (l List) With(other List) List {
	if len(other) == 0 {
		return maps.Clone(l)
	}
	merged := make(List, len(l)+len(other))
	maps.Copy(merged, l)
	maps.Copy(merged, other)
	return merged
}

// String writes the list as "gpu=8,memory=64Gi".
func (l List) String() string {
	parts := make([]string, 0, len(l))
	for _, n := range l.Names() {
		parts = append(parts, string(n)+"="+Format(n, l[n]))
	}
	return strings.Join(parts, ",")
}

// MarshalJSON writes each amount as a quantity.
func (l List) MarshalJSON() ([]byte, error) {
	text := make(map[Name]string, len(l))
	for n, a := range l {
		text[n] = Format(n, a)
	}
	return json.Marshal(text)
}

// UnmarshalJSON reads quantities given as numbers or strings.
func (l *List) UnmarshalJSON(data []byte) error {
	var raw map[Name]json.RawMessage
	if err := json.Unmarshal(data, &raw); err != nil || raw == nil {
		return err
	}
	*l = make(List, len(raw))
	for _, n := range slices.Sorted(maps.Keys(raw)) {
		a, err := Parse(n, strings.Trim(string(raw[n]), `"`))
		if err != nil {
			return fmt.Errorf("%s: %w", n, err)
		}
		(*l)[n] = a
	}
	return nil
}
