package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"allot.dev/allot/internal/host/cgroup"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/nvidia"
)

// gpuGrant is how a worker reaches its cards, and no others.
type gpuGrant struct {
	// cards are the UUIDs of real cards, and visible is what CUDA is told: those, a slice's, or declared cards' places.
	cards, visible []string
	// indexes are CUDA's numbers for the same devices, for programs that refuse UUIDs.
	indexes []int
	deny    []cgroup.Device
	// mpsDir is empty unless MPS runs.
	mpsDir string
}

func (b *Backend) grantGPUs(w *worker, r record, setup Setup) (gpuGrant, error) {
	if !r.Discovered {
		return declaredGrant(r.Placement), nil
	}
	var grant gpuGrant
	cards := b.machine.inventory().Cards
	for _, place := range r.Placement.GPUs {
		if place >= len(cards) {
			return grant, fmt.Errorf("this machine has no GPU %d", place)
		}
		if why, _ := cards[place].trouble(); why != "" {
			return grant, errors.New(faultMessage(place, why))
		}
		grant.cards = append(grant.cards, cards[place].UUID)
	}
	// From here on the worker's end gives the cards back, and takes a slice away.
	b.change(w, func(s *workerState) { s.Cards = grant.cards })
	grant.visible = grant.cards
	for _, place := range r.Placement.GPUs {
		if cards[place].describe(place, false, setup.Host).MIG != model.MIGDynamic {
			continue
		}
		if err := b.machine.shape(b.ctx, place, r.Placement.MIG, func() []int { return b.slicesInUse(cards[place].UUID, w) }); err != nil {
			b.review()
			return grant, fmt.Errorf("cannot set up GPU %d: %w", place, err)
		}
	}
	cards = b.machine.inventory().Cards
	grant.fence(cards, r.Placement.GPUs, b.cgroups.Enforced[cgroup.Devices])
	if r.Placement.MIG != nil && len(r.Placement.GPUs) == 1 {
		return grant, grant.narrow(cards[r.Placement.GPUs[0]], *r.Placement.MIG, b.proc)
	}
	if len(grant.cards) > 0 && b.proc.MPSRuns(b.mpsDir) {
		grant.mpsDir = b.mpsDir
	}
	return grant, nil
}

func declaredGrant(p model.Placement) gpuGrant {
	grant := gpuGrant{indexes: p.GPUs}
	for _, place := range p.GPUs {
		grant.visible = append(grant.visible, strconv.Itoa(place))
	}
	if p.MIG != nil && p.MIG.UUID != "" {
		grant.visible = []string{p.MIG.UUID}
	}
	return grant
}

// fence denies the other cards. CUDA numbers only those that it can open.
func (g *gpuGrant) fence(cards []card, own []int, enforced bool) {
	var open []int
	for place, c := range cards {
		if denied := enforced && c.Minor != nil && !c.missing && !slices.Contains(own, place); denied {
			g.deny = append(g.deny, cgroup.Device{Major: nvidia.CardMajor, Minor: *c.Minor})
		} else if !c.missing {
			open = append(open, c.Index)
		}
	}
	slices.Sort(open)
	for _, place := range own {
		g.indexes = append(g.indexes, slices.Index(open, cards[place].Index))
	}
}

// narrow cuts a grant of one card down to one of its slices.
func (g *gpuGrant) narrow(c card, slice model.Slice, proc nvidia.Proc) error {
	at := slices.IndexFunc(c.Slices, func(d nvidia.Device) bool {
		return d.UUID == slice.UUID || (slice.UUID == "" && d.Profile == slice.Profile && model.Value(d.Start, -1) == slice.Start)
	})
	if at < 0 {
		return fmt.Errorf("the slice %s of %s is gone", cmp.Or(slice.UUID, slice.Profile), c.UUID)
	}
	device := c.Slices[at]
	g.visible = []string{device.UUID}
	if c.Minor != nil && device.Instance != nil {
		// Where the driver has no such devices, the card's own is all that can be filtered.
		major, minors, _ := proc.ForeignCapabilities(*c.Minor, *device.Instance, *device.Compute)
		for _, minor := range minors {
			g.deny = append(g.deny, cgroup.Device{Major: major, Minor: minor})
		}
	}
	return nil
}

// shape gives a card whose slices Allot chooses the slice that a worker needs, or makes it whole.
// A card that cannot be shaped is taken out of service, or the same job would be sent to it for ever.
func (m *machine) shape(ctx context.Context, place int, slice *model.Slice, kept func() []int) (err error) {
	m.busy.Lock()
	defer m.busy.Unlock()
	m.edit(func(v *inventory) {
		c := &v.Cards[place]
		if !c.MIG && slice == nil {
			return
		}
		if err = m.cut(ctx, c, slice, kept()); err != nil && ctx.Err() == nil {
			c.Jammed = err.Error()
		}
		m.readSlices(ctx, v)
	})
	return err
}

// cut removes the instances that start at no slot in kept, and then makes the slice.
func (m *machine) cut(ctx context.Context, c *card, slice *model.Slice, kept []int) error {
	if c.MIG {
		if err := m.removeInstances(ctx, c.UUID, func(start int) bool { return !slices.Contains(kept, start) }); err != nil {
			return err
		}
	}
	if on := slice != nil; c.MIG != on {
		if err := m.smi.SetMIG(ctx, c.UUID, on); err != nil {
			return err
		}
		c.MIG = on
	}
	if slice == nil {
		return nil
	}
	return m.smi.CreateSlice(ctx, c.UUID, slice.Profile, slice.Start)
}

func (m *machine) removeInstances(ctx context.Context, uuid string, doomed func(start int) bool) error {
	instances, err := m.smi.Instances(ctx, uuid)
	for _, instance := range instances {
		if err == nil && doomed(instance.Start) {
			err = m.smi.RemoveInstance(ctx, uuid, instance.ID)
		}
	}
	return err
}

// slicesInUse returns the first slots of the slices that workers other than w hold on a card.
func (b *Backend) slicesInUse(uuid string, w *worker) (starts []int) {
	for _, other := range b.liveWorkers() {
		if other.worker != w && other.Placement.MIG != nil && slices.Contains(other.Cards, uuid) {
			starts = append(starts, other.Placement.MIG.Start)
		}
	}
	return starts
}

// removeSlice takes away the slice that was made for a worker. If that fails, the next start on the card tries again.
func (b *Backend) removeSlice(r record) {
	m := b.machine
	if r.Placement.MIG == nil || r.Placement.MIG.UUID != "" || m.smi == nil {
		return
	}
	m.busy.Lock()
	defer m.busy.Unlock()
	if err := m.removeInstances(b.ctx, r.Cards[0], func(start int) bool { return start == r.Placement.MIG.Start }); err != nil {
		b.log.Warn("cannot remove a MIG slice", "card", r.Cards[0], "error", err)
	}
	m.edit(func(v *inventory) { m.readSlices(b.ctx, v) })
}
