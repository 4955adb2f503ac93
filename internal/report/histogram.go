package report

import (
	"maps"
	"slices"

	"allot.dev/allot/internal/model"
)

// Histogram gives a weight to each value. Values keep three significant digits,
// so that histograms stay small and can be added up over any period.
type Histogram map[int64]int64

func (h *Histogram) add(value, weight int64) {
	unit := int64(1)
	for value/unit >= 1000 {
		unit *= 10
	}
	if *h == nil {
		*h = Histogram{}
	}
	(*h)[(value+unit/2)/unit*unit] += weight
}

func (h *Histogram) merge(other Histogram) {
	for value, weight := range other {
		h.add(value, weight)
	}
}

// Weight returns the sum of all weights.
func (h Histogram) Weight() (total int64) {
	for _, weight := range h {
		total += weight
	}
	return total
}

// percentile is Percentile for values whose weights add up to total. What the histogram lacks of that are zeros.
func (h Histogram) percentile(percent, total int64) int64 {
	wanted, passed, found := (total*percent+99)/100, total-h.Weight(), int64(0)
	for _, value := range slices.Sorted(maps.Keys(h)) {
		if passed >= wanted {
			break
		}
		found, passed = value, passed+h[value]
	}
	return found
}

// Durations is a collection of durations that can be added to another.
type Durations struct {
	// Counts has the durations in milliseconds.
	Counts Histogram `json:"counts"`
	Sum    Seconds   `json:"sum"`
	Max    Seconds   `json:"max"`
}

func (d *Durations) add(length model.Duration) {
	d.Counts.add(int64(length), 1)
	d.Sum, d.Max = d.Sum+Seconds(length), max(d.Max, Seconds(length))
}

// Merge adds others to d.
func (d *Durations) Merge(others Durations) {
	d.Counts.merge(others.Counts)
	d.Sum, d.Max = d.Sum+others.Sum, max(d.Max, others.Max)
}

// Summary describes some durations. All is zero where there are none.
type Summary struct {
	Count int64   `json:"count"`
	Mean  Seconds `json:"mean"`
	P50   Seconds `json:"p50"`
	P95   Seconds `json:"p95"`
	Max   Seconds `json:"max"`
}

func (d Durations) summary() Summary {
	count := d.Counts.Weight()
	if count == 0 {
		return Summary{}
	}
	percentile := func(percent int64) Seconds { return min(Seconds(d.Counts.percentile(percent, count)), d.Max) }
	return Summary{Count: count, Mean: (d.Sum + Seconds(count/2)) / Seconds(count), P50: percentile(50), P95: percentile(95), Max: d.Max}
}
