package whatif

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

const (
	// burstAt is when the owners come back: just after the borrowers have started, which is the worst time.
	burstAt = model.Time(1)
	// mostBursts bounds the runs for one resource and one level of the tree. Beyond it, queues come back together.
	mostBursts = 8
)

// claim is one guarantee of one queue.
type claim struct {
	queue *model.QueueStatus
	name  resource.Name
	// promised is what the file says, which the nodes may not have.
	promised resource.Amount
	point    Point
}

// guarantees lets the other queues take all that they can, and then has each queue ask for its guarantee at once.
func (t *trial) guarantees(ctx context.Context) (Check, error) {
	type burst struct {
		name         resource.Name
		depth, place int
	}
	var claims []*claim
	bursts, seen := map[burst][]*claim{}, map[burst]int{}
	for i, stated := range t.stated {
		for _, name := range stated.Guarantee.Names() {
			c := &claim{queue: &t.queues[i], name: name, promised: stated.Guarantee[name]}
			if c.promised == 0 {
				continue
			}
			c.point = Point{Queue: c.queue.Path, Subject: "guarantee " + resource.List{name: c.promised}.String()}
			if claims = append(claims, c); t.isVoid(c) {
				continue
			}
			level := burst{name: name, depth: strings.Count(string(c.queue.Path), "/")}
			key := burst{name, level.depth, seen[level] % mostBursts}
			bursts[key], seen[level] = append(bursts[key], c), seen[level]+1
		}
	}
	if len(claims) == 0 {
		return NewCheck("guarantees", "no queue has a guarantee"), nil
	}
	for _, key := range slices.SortedFunc(maps.Keys(bursts), func(a, b burst) int {
		return cmp.Or(cmp.Compare(a.name, b.name), a.depth-b.depth, a.place-b.place)
	}) {
		if err := t.tryBurst(ctx, key.name, bursts[key]); err != nil {
			return Check{}, err
		}
	}
	var points []Point
	for _, c := range claims {
		points = append(points, c.point)
	}
	return NewCheck("guarantees", "each comes back in time for a burst of urgent jobs, from borrowers that have just started and take their whole grace", points...), nil
}

// isVoid gives its verdict to a claim that needs no run.
func (t *trial) isVoid(c *claim) bool {
	have, counted := t.capacity[c.name]
	switch {
	case !counted && (c.name == resource.CPU || c.name == resource.Memory):
		c.point.Verdict, c.point.Message = Skipped, fmt.Sprintf("the nodes do not count %s", c.name)
	case have == 0 || c.queue.Guarantee[c.name] < c.promised:
		c.point.Verdict, c.point.Message = Fail, fmt.Sprintf("the nodes have %s, too few for all guarantees, so it shrinks to %s; lower the guarantees",
			resource.Describe(c.name, have), resource.Round(c.name, min(c.queue.Guarantee[c.name], have)))
	case len(t.leaves(c.queue.Path)) == 0:
		c.point.Verdict, c.point.Message = Skipped, "it is paused or draining"
	}
	return c.point.Verdict != ""
}

// ownerJobs returns the jobs with which a queue asks for its guarantee, and how much they make up.
func (t *trial) ownerJobs(c *claim, jobs *load) (wanted resource.Amount, refusal *model.Reason) {
	unit := unitOf(c.name, c.promised)
	count := int(min(c.promised/unit, mostProbes))
	leaves := t.leaves(c.queue.Path)
	for _, leaf := range leaves {
		spec := probe(leaf.Path, c.name, unit)
		spec.Priority = new(min(model.Critical, model.Value(leaf.Settings.MaxPriority, model.Critical)))
		spec.TimeLimit = model.Value(leaf.Settings.MaxTimeLimit, model.Forever)
		if _, reason := t.judge.Check(0, spec); reason != nil {
			refusal = reason
			continue
		}
		jobs.add(shareOfLoad(count, len(leaves), leaf.Guarantee[c.name]/unit), endless(spec, burstAt))
	}
	return unit * resource.Amount(count), refusal
}

// shareOfLoad is how many jobs one of some leaves sends so that together they ask for count, whatever their limits.
// Where that would be too many, each sends its guarantee and twice its part.
func shareOfLoad(count, leaves int, guaranteed resource.Amount) int {
	if count*leaves <= 20_000 {
		return count
	}
	return min(count, int(guaranteed)+2*count/leaves+1)
}

// tryBurst gives their verdicts to claims that come back together.
func (t *trial) tryBurst(ctx context.Context, name resource.Name, claims []*claim) error {
	var jobs load
	borrowers := slices.DeleteFunc(t.leaves(""), func(leaf *model.QueueStatus) bool {
		return slices.ContainsFunc(claims, func(c *claim) bool { return c.queue.Path.Contains(leaf.Path) })
	})
	unit := unitOf(name, t.capacity[name])
	var minRuntime, grace model.Duration
	for _, leaf := range borrowers {
		spec := probe(leaf.Path, name, unit)
		spec.TimeLimit = model.Value(leaf.Settings.MaxTimeLimit, model.Forever)
		jobs.add(shareOfLoad(int(min(t.capacity[name]/unit, mostProbes)), len(borrowers), 0), endless(spec, 0))
		grace = max(grace, *leaf.Settings.Grace)
		if m := *leaf.Settings.MinRuntime; m != model.Forever {
			minRuntime = max(minRuntime, m)
		}
	}
	wanted, refusals := map[model.QueuePath]resource.Amount{}, map[model.QueuePath]*model.Reason{}
	for _, c := range claims {
		wanted[c.queue.Path], refusals[c.queue.Path] = t.ownerJobs(c, &jobs)
	}
	promise := func(victims int) model.Duration {
		waves := (victims + t.file.Config.Policy.MaxEvicting - 1) / t.file.Config.Policy.MaxEvicting
		return minRuntime + grace*model.Duration(max(waves, 1))
	}
	back, victims := map[model.QueuePath]model.Duration{}, 0
	until := burstAt.Add(2*max(promise(len(jobs)), t.within) + model.Hour)
	h, err := t.watch(ctx, t.crowded(), jobs, until, name, func(h *holdings, e *model.Event) bool {
		if e.State == model.Preempting {
			victims++
		}
		for path := e.Queue; path != ""; path = path.Parent() {
			if _, done := back[path]; !done && wanted[path] > 0 && h.amount[path] >= wanted[path] {
				back[path] = e.Time.Sub(burstAt)
			}
		}
		return len(back) == len(claims)
	})
	limit := cmp.Or(t.within, promise(victims))
	for _, c := range claims {
		path, p := c.queue.Path, &c.point
		took, done := back[path]
		p.Verdict, p.Limit = PassIf(done && took <= limit), new(limit.Seconds())
		switch {
		case done:
			p.Measured = new(took.Seconds())
			p.Message = fmt.Sprintf("back in %s of the %s allowed; evictions: %d", took.Rough(), limit, victims)
			if took > limit {
				p.Message += "; lower minRuntime or grace, or raise maxEvicting"
			}
		case refusals[path] != nil:
			p.Message = "a job that asks for it is rejected: " + refusals[path].Message
		default:
			p.Message = fmt.Sprintf("only %s came back in %s; see whether a max, a budget or a borrower's minRuntime stands in its way",
				resource.Round(name, h.peak[path]), until.Sub(burstAt).Rough())
		}
	}
	return err
}
