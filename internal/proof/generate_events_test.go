package proof

import (
	"cmp"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/proof/checker"
	"allot.dev/allot/internal/resource"
)

// event draws something other than a submission, or nothing.
func (d *dice) event(at model.Duration) (step Step) {
	switch {
	case d.sometimes(withNodeLoss, 6):
		node := pick(d, d.nodes...)
		switch node.Cards = slices.Clone(node.Cards); d.roll(5) {
		case 0, 1:
			node.Down = true
		case 2:
			node.Cordoned = true
		case 3:
			node.Cards[d.roll(len(node.Cards))].Out = model.CardDrained
		}
		step.Node = &node
	case d.sometimes(withWindows, 8):
		node := pick(d, d.nodes...)
		from := model.Time(at + pick(d, 0, 2*model.Minute, 30*model.Minute, 2*model.Hour))
		node.Windows = []model.Window{{From: from, Until: from.Add(pick(d, 30*model.Second, 10*model.Minute, model.Hour))}}
		step.Node = &node
	case d.sometimes(withOccupants, 6):
		node := pick(d, d.nodes...)
		step.Occupy = &model.Occupant{ID: pick[model.OccupantID](d, "x", "y"), Placement: model.Placement{
			Node: node.Name, GPUs: []int{d.roll(len(node.Cards))}, Resources: resource.List{resource.GPU: resource.Whole, resource.CPU: whole(d.roll(3))},
		}}
	case d.sometimes(withOccupants, 16):
		step.Vacate = pick[model.OccupantID](d, "x", "y")
	case d.sometimes(withReloads, 12):
		step.Configure = new(d.config())
	case d.sometimes(withReloads, 8):
		step.Override = d.override(at)
	case d.sometimes(withDisruption, 6):
		step.Disruption = &checker.DisruptionAllowed{Name: "pdb", Allowed: d.roll(4) - 1}
	case len(d.jobs) > 0 && d.sometimes(withCommands, 4):
		step.Input = d.command(pick(d, d.jobs...))
	}
	return step
}

func (d *dice) override(at model.Duration) *model.Override {
	o := &model.Override{Queue: pick(d, d.leaves...)}
	if d.oneIn(4) {
		o.Queue = cmp.Or(o.Queue.Parent(), o.Queue)
	}
	amount := resource.List{resource.GPU: whole(d.roll(5))}
	o.Set = pick(d, model.QueueSettings{Paused: new(true)}, model.QueueSettings{Weight: new(3 * model.One)},
		model.QueueSettings{Tier: new(1)}, model.QueueSettings{Guarantee: amount}, model.QueueSettings{Max: amount})
	if d.oneIn(2) {
		o.Until = model.Time(at + pick(d, 2*model.Minute, model.Hour))
	}
	return o
}

func (d *dice) command(id model.JobID) checker.Input {
	change := func(c model.JobChange) checker.Input {
		return checker.Input{Change: &checker.Change{Job: id, JobChange: c}}
	}
	return pick(d, checker.Input{Cancel: id}, checker.Input{Suspend: id}, checker.Input{Resume: id},
		change(model.JobChange{Priority: new(pick(d, model.Low, model.High))}),
		change(model.JobChange{Queue: new(pick(d, d.leaves...))}),
		change(model.JobChange{TimeLimit: new(pick(d, 10*model.Minute, 2*model.Hour))}))
}
