package convert

import (
	"slices"

	"allot.dev/allot/internal/model"
)

// pinDefaults turns off what Allot does unasked and the other scheduler does not, unless a reader has found it in use.
func (d *draft) pinDefaults() {
	if d.policy.Rebalance == "" {
		d.policy.Rebalance, d.why["rebalance"] = model.RebalanceNever, "remove this to let jobs that checkpoint give way for fair shares"
	}
	if d.policy.HalfLife == nil {
		d.policy.HalfLife, d.why["halfLife"] = new(model.Duration(0)), "remove this to let past use count"
	}
	for _, q := range d.top.children {
		if q.lacksOrder() {
			q.Order = model.OrderFIFO
		}
	}
}

// lacksOrder reports whether some leaf at or beneath q would take its order from above q.
func (q *queue) lacksOrder() bool {
	return q.Order == "" && (len(q.children) == 0 || slices.ContainsFunc(q.children, (*queue).lacksOrder))
}
