package quota

import (
	"cmp"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// Fraction is a part of the cluster, in fixed point. It is worked out through 128 bits,
// so equal ratios give equal Fractions whatever the amounts.
type Fraction int64

// WholeCluster is the Fraction 1.
const WholeCluster Fraction = 1 << 52

// largestFraction is where shares saturate: capacity may fall far below use.
const largestFraction = 16 * WholeCluster

func fractionOf(part, whole resource.Amount) Fraction {
	return min(Fraction(resource.MulDiv(max(part, 0), resource.Amount(WholeCluster), whole)), largestFraction)
}

// Dominant returns the largest part of any resource of the cluster that used amounts to.
func (t *Tree) Dominant(used resource.Vector) Fraction {
	var dominant Fraction
	for _, c := range t.capacity {
		dominant = max(dominant, fractionOf(used.At(c.Index), c.Amount))
	}
	return dominant
}

// surplus returns q's dominant share above its guarantee. Of a resource that the guarantee
// does not name, it leaves out what the covered jobs use.
func (q *Queue) surplus() Fraction {
	var dominant Fraction
	for _, c := range q.tree.capacity {
		free, named := find(q.Guarantee, c.Index)
		if !named {
			free = q.covered.At(c.Index)
		}
		dominant = max(dominant, fractionOf(q.Planned.At(c.Index)-free, c.Amount))
	}
	return dominant
}

// standing caches what Compare needs.
type standing struct {
	above, total  Fraction
	standingKnown bool
	standingAt    model.Time
	capacityEpoch uint64
}

func (q *Queue) stand() {
	t := q.tree
	if q.standingKnown && q.capacityEpoch == t.Root.capacityEpoch && (q.standingAt == t.now || !t.remembers()) {
		return
	}
	weight := Fraction(max(q.Weight, 1))
	q.above, q.total = (q.surplus()+q.pastAt(t.now))/weight, t.Dominant(q.Planned)/weight
	q.standingKnown, q.standingAt, q.capacityEpoch = true, t.now, t.Root.capacityEpoch
}

// Compare orders two siblings for the surplus: by tier with weight 0 last, then the lowest share above
// guarantee over weight, then the lowest share, then the longest wait for a start.
func Compare(a, b *Queue) int {
	if c := compareTiers(a, b); c != 0 {
		return c
	}
	a.stand()
	b.stand()
	switch {
	case a.above != b.above:
		return cmp.Compare(a.above, b.above)
	case a.total != b.total:
		return cmp.Compare(a.total, b.total)
	}
	return cmp.Or(cmp.Compare(a.Turn, b.Turn), a.ID-b.ID)
}

func compareTiers(a, b *Queue) int {
	if (a.Weight == 0) != (b.Weight == 0) {
		return cmp.Compare(b.Weight, a.Weight)
	}
	return cmp.Compare(b.Tier, a.Tier)
}

// Decay returns v×2^(−elapsed/halfLife), to about nine digits.
func Decay(v resource.Amount, elapsed, halfLife model.Duration) resource.Amount {
	if elapsed <= 0 {
		return v
	}
	halvings := elapsed / halfLife
	if halvings >= 63 {
		return 0
	}
	return resource.MulDiv(v>>halvings, Exp2One, Exp2(elapsed%halfLife, halfLife))
}

// Exp2One is 1 in the fixed point of Exp2.
const Exp2One = 1 << 31

// Exp2 returns 2^(x/per) for x below per. It never falls as x rises.
func Exp2(x, per model.Duration) resource.Amount {
	const ln2 = 1488522236
	power := uint64(resource.MulDiv(resource.Amount(x), ln2, resource.Amount(per)))
	sum := uint64(Exp2One)
	for n := uint64(11); n > 0; n-- { // The series of e^power, from the inside out.
		sum = Exp2One + (sum*power>>31)/n
	}
	return resource.Amount(min(sum, 2*Exp2One))
}
