package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.dev/allot/api/v1alpha1"
	"allot.dev/allot/internal/kube/dra"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// allocatorPatience bounds the allocator's work on one node. Its search can take exponential time.
const allocatorPatience = 2 * time.Second

// askForDevices adds what a waiting pod's ResourceClaims need.
func (c *cluster) askForDevices(p *pod, a *ask) {
	for _, ref := range p.claims.devices {
		a.refuse(c.deviceClaimFault(p, ref))
	}
	var open []*deviceClaim
	for _, claim := range p.supply.devices {
		switch allocation := claim.allocation(); {
		case claim.facts == nil:
			return
		case allocation == nil || claim.leaving():
			open = append(open, claim)
		case allocation.NodeSelector != nil:
			a.conditions = append(a.conditions, selecting(allocation.NodeSelector, nil, "without the devices allocated to its claim"))
		}
	}
	for _, claim := range open {
		if firstInJob(p, claim.users) {
			a.pays = append(a.pays, claim)
		}
	}
	if a.pays != nil {
		c.askForNeed(p, a)
	}
	for _, claim := range open {
		if len(claim.users) > 1 && !claim.roams {
			a.gather(string(claim.facts.uid))
		}
	}
}

func (c *cluster) deviceClaimFault(p *pod, ref claimRef) *model.Reason {
	if ref.unmade {
		return awaitingClaim(fmt.Sprintf("the ResourceClaim for its entry %q has not been made yet", ref.name), "see that its ResourceClaimTemplate exists")
	}
	name := p.NamespacedName
	name.Name = ref.name
	claim := c.devices.claims[name]
	switch facts := claim.facts; {
	case facts == nil:
		return awaitingClaim(fmt.Sprintf("its ResourceClaim %q does not exist in resource.k8s.io/v1", ref.name), "create it")
	case facts.deleting:
		return awaitingClaim(fmt.Sprintf("its ResourceClaim %q is being deleted", ref.name), "create it again once it is gone")
	case ref.own && facts.owner != p.uid:
		return awaitingClaim(fmt.Sprintf("its ResourceClaim %q was not made for it", ref.name), "create the pod again")
	case claim.bearer != nil && claim.bearer.job != p.job && claim.bearer.evicted:
		return awaitingClaim(fmt.Sprintf("the devices of its ResourceClaim %q are being taken back", ref.name), "")
	case c.pinsAnothers(p, claim):
		return awaitingClaim(fmt.Sprintf("it is not preemptible, and the GPUs of its ResourceClaim %q are charged to a job that is", ref.name),
			"remove "+v1alpha1.KeyPreemptible)
	case len(facts.status.ReservedFor) >= resourcev1.ResourceClaimReservedForMaxSize && !reserves(&facts.status, p.uid):
		return awaitingClaim(fmt.Sprintf("its ResourceClaim %q serves %d pods already, which is the most", ref.name, len(facts.status.ReservedFor)), "")
	}
	return nil
}

// pinsAnothers reports whether the pod could come to hold, for good, GPUs that no guarantee covers.
func (c *cluster) pinsAnothers(p *pod, claim *deviceClaim) bool {
	bearer := claim.bearer
	if bearer == nil || bearer.job == nil || bearer.job == p.job || p.job == nil || claim.bill.Resources[resource.GPU] == 0 {
		return false
	}
	pinned := func(j *job) bool {
		return !note(&noteReader{notes: c.jobNotes(j.byAge())}, v1alpha1.KeyPreemptible, true, parseBool)
	}
	record, _ := c.turn.Job(bearer.job.id)
	return pinned(p.job) && !record.Spec.Pinned
}

// haltSharers stops the other jobs that use the devices of an evicted pod, which are free only when all have gone.
func (c *cluster) haltSharers(p *pod) {
	for _, claim := range p.supply.devices {
		if c.devices.dirty[claim] = true; claim.bearer != p || len(claim.bill.Resources) == 0 {
			continue
		}
		for _, other := range slices.SortedFunc(maps.Keys(claim.users), olderFirst) {
			if other.seat != nil && other.job != p.job {
				c.halt(other.job, model.Ending{
					State: model.Pending, Cause: model.CauseWorkerLost, Message: fmt.Sprintf("the devices of ResourceClaim %q are being taken back", claim.name.Name),
				})
			}
		}
	}
}

func (c *cluster) askForNeed(p *pod, a *ask) {
	n := c.joinNeed(p, a.pays, model.Level(c.notesOf(p)[v1alpha1.KeyWithin]))
	a.need, a.conditions = n, append(a.conditions, n.condition())
	if a.refuse(c.needFault(n, p)); n.bill == nil {
		return
	}
	a.resources, a.models = plus(a.resources, n.bill.Request()), n.models
	if n.wary {
		a.avoid(n.obstacle())
	}
	if n.bill.Resources[resource.GPU] > 0 && c.countsGPUs(p.requests) {
		a.refuse(unsupported("it asks for GPUs both from a device plugin and by a claim, which may be given the same card", "use one of the two"))
	}
	if n.bill.Resources[resource.GPU] > 0 && len(c.devices.contested) > 0 {
		a.avoid(pluginGPUs)
		a.marks = append(a.marks, claimedGPUs)
	}
	for _, claim := range a.pays {
		if roams := len(n.bill.Resources) == 0; roams != claim.roams {
			claim.roams, c.devices.dirty[claim] = roams, true
		}
	}
}

// planDevices allocates, in memory, the claims of a seated pod that have no allocation.
func (c *cluster) planDevices(p *pod, n *node) *hitch {
	s := p.supply
	if len(s.listed.devices) == 0 {
		return nil
	}
	for _, ref := range s.listed.devices {
		if fault := c.deviceClaimFault(p, ref); fault != nil {
			return giveUp("%s", fault.Message)
		}
	}
	holders := c.holdersOn(n)
	if slices.ContainsFunc(slices.Concat(s.devices, holders), func(claim *deviceClaim) bool {
		return claim.leaving() && (claim.node == p.seat.node || claim.users[p] || s.ask.need != nil && s.ask.need.wary)
	}) {
		return waitFor("devices that are being released")
	}
	wish := &dra.Wish{
		Within: p.job.offered.Spec.Within, Beside: c.cardsOf(p.job, p.seat.node), Cards: p.seat.cards,
		Booked: s.ask.resources, Memory: p.job.groups[p.seat.ref.Group].Shape.Resources[resource.GPUMemory],
	}
	var open []*deviceClaim
	for _, claim := range s.devices {
		switch allocation := claim.allocation(); {
		case allocation == nil && slices.Contains(s.ask.pays, claim):
			open = append(open, claim)
			wish.Claims = append(wish.Claims, &resourcev1.ResourceClaim{
				ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: claim.name.Name}, Spec: claim.facts.spec,
			})
		case allocation == nil && p.job.hasMember(func(m *pod) bool { return m != p && claim.users[m] && m.place() != "" && precedes(m, p) < 0 }):
			return waitFor("the pod that shares its ResourceClaim %q", claim.name.Name)
		case allocation == nil:
			return giveUp("its ResourceClaim %q has no devices yet", claim.name.Name)
		case selecting(allocation.NodeSelector, nil, "elsewhere").refusal(n.nodeFacts) != "":
			return giveUp("the devices of its ResourceClaim %q are not on node %s", claim.name.Name, p.seat.node)
		default:
			wish.Beside = append(wish.Beside, claim.bill.Cards...)
		}
	}
	site := c.siteOf(n, holders)
	if !site.Together(wish.Beside, wish.Within) {
		return giveUp("the devices that its job has already are not within one %s domain", wish.Within)
	}
	if open != nil {
		if h := c.allocate(p, site, wish, open); h != nil {
			return h
		}
	}
	s.expected = nil
	for _, claim := range s.devices {
		s.expected = append(s.expected, claim.allocation())
	}
	return nil
}

func (c *cluster) allocate(p *pod, site *dra.Site, wish *dra.Wish, claims []*deviceClaim) *hitch {
	ctx, cancel := context.WithTimeout(c.backend.ctx, allocatorPatience)
	defer cancel()
	grant, err := site.Grant(ctx, wish)
	if grant == nil || err != nil {
		p.supply.ask.need.doubt(p.seat.node, p)
		if err != nil {
			return giveUp("its claims cannot be allocated on node %s: %v", p.seat.node, err)
		}
		return giveUp("the free devices of node %s do not suit its claims", p.seat.node)
	}
	for i, claim := range claims {
		claim.assumed, claim.bearer = grant.Allocations[i], p
		c.fileClaim(claim)
	}
	return nil
}

// cardsOf returns the cards that a job's claims have on a node.
func (c *cluster) cardsOf(j *job, node model.NodeName) (cards []int) {
	for p := range c.podsOn[node] {
		if p.job == j && p.supply != nil && !p.leaving() {
			cards = append(cards, c.billOf(p).Cards...)
		}
	}
	return cards
}

// checkDevices passes a pod once the watch shows its claims as planned. By then it has also shown any earlier
// allocation of the same devices by another scheduler, which the API server does not prevent.
func (c *cluster) checkDevices(p *pod) (h *hitch) {
	for i, claim := range p.supply.devices {
		name := claim.name.Name
		switch {
		case claim.facts == nil || claim.facts.deleting:
			return giveUp("its ResourceClaim %q was deleted", name)
		case !dra.SameDevices(claim.allocation(), p.supply.expected[i]):
			return giveUp("something else changed the allocation of its ResourceClaim %q", name)
		case c.clashes(claim):
			return giveUp("something else allocated a device of its ResourceClaim %q too", name)
		case !reserves(&claim.facts.status, p.uid):
			h = waitFor("its ResourceClaim %q to be allocated", name)
		default:
			if attaching := checkAttached(claim.facts); attaching != nil && (h == nil || !h.fatal) {
				h = attaching
			}
		}
	}
	return h
}

func (c *cluster) clashes(claim *deviceClaim) bool {
	for _, pool := range poolsOf(claim.held) {
		for other := range c.devices.holders[pool] {
			if other != claim && dra.Clash(claim.held, other.held) {
				return true
			}
		}
	}
	return false
}

// checkAttached reads the binding conditions of devices that their driver must prepare before a pod is bound.
func checkAttached(claim *deviceClaimFacts) (h *hitch) {
	for _, r := range claim.status.Allocation.Devices.Results {
		var conditions []metav1.Condition
		for _, status := range claim.status.Devices {
			if status.Driver == r.Driver && status.Pool == r.Pool && status.Device == r.Device {
				conditions = append(conditions, status.Conditions...)
			}
		}
		for _, failure := range r.BindingFailureConditions {
			if meta.IsStatusConditionTrue(conditions, failure) {
				return giveUp("the driver reports %s for device %s of its ResourceClaim %q", failure, r.Device, claim.Name)
			}
		}
		for _, condition := range r.BindingConditions {
			if !meta.IsStatusConditionTrue(conditions, condition) {
				h = waitFor("the driver to report %s for device %s of its ResourceClaim %q", condition, r.Device, claim.Name)
			}
		}
	}
	return h
}
