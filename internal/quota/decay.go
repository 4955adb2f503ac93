package quota

import (
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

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
