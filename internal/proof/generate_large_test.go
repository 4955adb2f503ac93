package proof

import (
	"fmt"

	"allot.dev/allot/internal/model"
)

// crowd adds more nodes than a search looks at in one go, and fills them with a few gangs, so that room stays scarce.
func (d *dice) crowd(s *Script) {
	const gangs, each = 4, 65
	s.Crowd = gangs*each + d.roll(2)
	for i := range gangs {
		step := submit(0, model.JobID(fmt.Sprint("c", i)), pick(d, d.leaves...), each, 1)
		step.Submit.Groups[0].Shape.Selector = map[string]string{"rack": crowdRack}
		step.Submit.Checkpoint = d.oneIn(2)
		s.Steps = append(s.Steps, step)
	}
}

// race draws a world for promise 10: queues of unequal weights, or users, whose jobs differ in size and length.
func (d *dice) race() Script {
	s := Script{Config: model.Config{Policy: model.DefaultPolicy()}, Nodes: pick(d, smallClusters(4)...), RestartEvery: 32 + d.roll(32)}
	s.Config.Policy.HalfLife = 2 * model.Day
	s.Config.Policy.Rebalance = pick(d, model.RebalanceGentle, model.RebalanceGentle, model.RebalanceGentle, model.RebalanceNever)
	users := d.oneIn(3)
	for i := range pick(d, 2, 2, 3) {
		name := string(rune('a' + i))
		if !users || i == 0 {
			queue := model.Queue{Name: name}
			queue.Weight = new(pick(d, model.One, model.One, 2*model.One, 3*model.One))
			s.Config.Queues = append(s.Config.Queues, queue)
		}
		size, perNode := pick(d, 1, 2, 4, 4), len(s.Nodes[0].Cards)
		rival := submit(0, "", model.QueuePath(s.Config.Queues[len(s.Config.Queues)-1].Name), max(size/perNode, 1), min(size, perNode))
		rival.Submit.User, rival.Submit.Checkpoint = model.User(name), d.oneIn(2)
		rival.Conduct.Work = pick(d, 70*model.Minute, 2*model.Hour, 3*model.Hour) + model.Duration(i)*model.Minute
		s.Rivals = append(s.Rivals, rival)
	}
	return s
}
