package model

import (
	"fmt"
	"strings"

	"allot.dev/allot/internal/resource"
)

// Portion is a part of a whole, in thousandths. As text it is "15%" or "0.15".
type Portion int

// Float returns p as a number from 0 to 1.
func (p Portion) Float() float64 { return float64(p) / 1000 }

func (p Portion) String() string { return Decimal(p*100).String() + "%" }

// MarshalText writes a percentage.
func (p Portion) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a percentage, or a number from 0 to 1.
func (p *Portion) UnmarshalText(text []byte) error {
	number, percent := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	value, err := ParseDecimal(number)
	if percent {
		value = (value + 50) / 100
	}
	if err != nil || value > One {
		return fmt.Errorf("%q is not a part of the whole; write 0%% to 100%%, like 15%% or 0.15", text)
	}
	*p = Portion(value)
	return nil
}

// Headroom is how many GPUs should stay free: a portion of all, or a number. The zero Headroom is none.
type Headroom struct {
	portion Portion
	gpus    Decimal
}

// Of returns the GPUs that should stay free of a capacity.
func (h Headroom) Of(capacity resource.Amount) resource.Amount {
	return resource.Amount(h.gpus) + resource.MulDiv(capacity, resource.Amount(h.portion), 1000)
}

// Equal reports whether two say the same.
func (h Headroom) Equal(other Headroom) bool { return h == other }

// MarshalText writes what UnmarshalText reads.
func (h Headroom) MarshalText() ([]byte, error) {
	if h.gpus > 0 {
		return []byte(h.gpus.String()), nil
	}
	return h.portion.MarshalText()
}

// UnmarshalText reads a Portion, or from 1 up a number of GPUs.
func (h *Headroom) UnmarshalText(text []byte) error {
	*h = Headroom{}
	if gpus, err := ParseDecimal(string(text)); err == nil && gpus >= One {
		h.gpus = gpus
	} else if h.portion.UnmarshalText(text) != nil {
		return fmt.Errorf("%q is not a headroom; write a part of all GPUs like 10%%, or a number of them like 8", text)
	}
	return nil
}
