package whatif

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/engine"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
	"allot.dev/allot/internal/sim"
)

// Verdict is what came of a check.
type Verdict string

// The verdicts. A check is skipped where the configuration gives it nothing to try.
const (
	Pass    Verdict = "pass"
	Fail    Verdict = "fail"
	Skipped Verdict = "skipped"
)

// Check is one item of the checklist.
type Check struct {
	Name    string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	// About says what was tried, or why nothing was.
	About  string  `json:"about"`
	Points []Point `json:"points"`
}

// Point is one thing that a check measured.
type Point struct {
	Queue   model.QueuePath `json:"queue,omitempty"`
	Subject string          `json:"subject"`
	Verdict Verdict         `json:"verdict"`
	// Measured and Limit are in the subject's own unit, and seconds for a time. They are absent where there is no number.
	Measured *float64 `json:"measured,omitempty"`
	Limit    *float64 `json:"limit,omitempty"`
	Message  string   `json:"message"`
}

// NewCheck fails if a point does, and is skipped if all are.
func NewCheck(name, about string, points ...Point) Check {
	c := Check{Name: name, Verdict: Skipped, About: about, Points: append([]Point{}, points...)}
	for _, verdict := range []Verdict{Pass, Fail} {
		if slices.ContainsFunc(points, func(p Point) bool { return p.Verdict == verdict }) {
			c.Verdict = verdict
		}
	}
	return c
}

// PassIf returns Pass or Fail.
func PassIf(good bool) Verdict {
	if good {
		return Pass
	}
	return Fail
}

// Verify goes through the checklist for a file, which must have nodes.
// If within is above zero, it replaces the policy's own promise of how soon a guarantee comes back.
func Verify(ctx context.Context, file *config.File, within model.Duration) ([]Check, error) {
	t := &trial{file: file, capacity: config.Capacity(file.Nodes).With(file.Config.Policy.Pools), thresholds: file.Server.Alerts.WithDefaults(), within: within}
	var err error
	if t.judge, err = engine.New(0, model.Facts{Config: file.Config, Nodes: slices.Clone(file.Nodes)}, engine.Options{}); err != nil {
		return nil, err
	}
	t.judge.Decide(0)
	t.queues = t.judge.Queues(0)
	model.WalkQueues(file.Config.Queues, func(_ model.QueuePath, q *model.Queue) { t.stated = append(t.stated, q) })
	var checks []Check
	for _, check := range []func(context.Context) (Check, error){t.limits, t.guarantees, t.fragmentation, t.fairness} {
		c, err := check(ctx)
		if err != nil {
			return nil, err
		}
		checks = append(checks, c)
	}
	return checks, nil
}

// SupposedNodes stands in for nodes that a file does not declare: machines of up to 8 GPUs.
// With gpus at 0 they have as many as the guarantees add up to, else as the largest max, else 8.
func SupposedNodes(cfg *model.Config, gpus int) (nodes []model.Node, total int) {
	guaranteed := (&model.Queue{Queues: cfg.Queues}).Guarantees()
	add := func(count int, gpuModel string) {
		for total += max(count, 0); count > 0; count -= 8 {
			cards := slices.Repeat([]model.Card{{Model: gpuModel}}, min(count, 8))
			nodes = append(nodes, model.Node{Name: model.NodeName(fmt.Sprintf("node-%d", len(nodes))), Cards: cards})
		}
	}
	whole := func(a resource.Amount) int { return int(min((a+resource.Whole-1)/resource.Whole, MaxSupposedGPUs)) }
	for _, name := range guaranteed.Names() {
		if gpuModel, ok := name.Model(); ok {
			add(whole(guaranteed[name]), gpuModel)
		}
	}
	if gpus == 0 {
		gpus = max(whole(guaranteed[resource.GPU]), total)
	}
	if gpus == 0 {
		gpus = 8
		model.WalkQueues(cfg.Queues, func(_ model.QueuePath, q *model.Queue) { gpus = max(gpus, whole(q.Max[resource.GPU])) })
	}
	add(gpus-total, "")
	return nodes, total
}

// MaxSupposedGPUs bounds a cluster that is only supposed.
const MaxSupposedGPUs = 100_000

// trial is a configuration under test.
type trial struct {
	file       *config.File
	capacity   resource.List
	thresholds config.Alerts
	within     model.Duration
	// judge is an engine without jobs, and queues are its queues. stated are the same as the file has them, if it has any.
	judge  *engine.Engine
	queues []model.QueueStatus
	stated []*model.Queue
}

// leaves returns the leaves at or beneath a path that take and start jobs.
func (t *trial) leaves(top model.QueuePath) (leaves []*model.QueueStatus) {
	for i := range t.queues {
		q := &t.queues[i]
		if q.Leaf && top.Contains(q.Path) && !model.Value(q.Settings.Paused, false) && !model.Value(q.Settings.Draining, false) {
			leaves = append(leaves, q)
		}
	}
	return leaves
}

// probe is a job of one worker that asks for one resource. It is an administrator's, so that every queue takes it.
func probe(queue model.QueuePath, name resource.Name, amount resource.Amount) model.JobSpec {
	shape := model.Shape{Resources: resource.List{name: amount}}
	if gpuModel, ok := name.Model(); ok {
		shape = model.Shape{Resources: resource.List{resource.GPU: amount}, Models: []string{gpuModel}}
	}
	return model.JobSpec{ID: "probe", Queue: queue, User: "probe", ByAdmin: true, Checkpoint: true, Groups: []model.Group{{Count: 1, Shape: shape}}}
}

// unitOf is the size of the jobs that fill an amount of a resource.
func unitOf(name resource.Name, amount resource.Amount) resource.Amount {
	if _, isModel := name.Model(); isModel || name == resource.GPU {
		if amount > 0 && amount < resource.Whole {
			return amount
		}
		return resource.Whole
	}
	unit := max(amount/16, 1)
	if name == resource.CPU {
		return min(unit, 4*resource.Whole)
	} else if name.InBytes() {
		return min(unit, 8<<30)
	}
	return 1
}

// load is made-up jobs.
type load []config.Arrival

func (l *load) add(count int, job config.Arrival) {
	for range count {
		job.Spec.ID = model.JobID(fmt.Sprintf("job-%d", len(*l)))
		*l = append(*l, job)
	}
}

// crowded returns the configuration as many users meet it, who send again what is turned away for now.
// So one user's jobs can stand for them all.
func (t *trial) crowded() model.Config {
	var loosen func(queues []model.Queue) []model.Queue
	loosen = func(queues []model.Queue) []model.Queue {
		queues = slices.Clone(queues)
		for i := range queues {
			q := &queues[i]
			q.MaxRunningPerUser, q.MaxWaitingPerUser, q.MaxGPUsPerUser, q.OverLimit, q.Queues = nil, nil, nil, "", loosen(q.Queues)
		}
		return queues
	}
	cfg := t.file.Config
	cfg.Queues = loosen(cfg.Queues)
	return cfg
}

// endless is a job that never ends, and takes its whole grace to stop.
func endless(spec model.JobSpec, at model.Time) config.Arrival {
	return config.Arrival{Spec: spec, At: at, Runtime: model.Forever, StopTime: model.Forever}
}

// holdings is what running jobs hold of one resource in each queue, and the most that they have held.
type holdings struct {
	name   resource.Name
	ofJob  map[model.JobID]resource.Amount
	amount map[model.QueuePath]resource.Amount
	peak   map[model.QueuePath]resource.Amount
}

// errEnough ends a run that has shown what it was to show.
var errEnough = errors.New("enough")

// watch plays a load, and follows from the events alone what the queues hold of a resource.
// after is called for each change, and may end the run by returning true.
func (t *trial) watch(ctx context.Context, cfg model.Config, jobs load, until model.Time, name resource.Name, after func(*holdings, *model.Event) bool) (*holdings, error) {
	h := &holdings{name, map[model.JobID]resource.Amount{}, map[model.QueuePath]resource.Amount{}, map[model.QueuePath]resource.Amount{}}
	if _, isModel := name.Model(); isModel { // The load asks for that model alone.
		h.name = resource.GPU
	}
	file := &config.File{Config: cfg, Nodes: t.file.Nodes, Scenario: config.Scenario{Jobs: jobs, Until: &until}}
	_, err := sim.Run(ctx, file, sim.Options{OnEvent: func(e *model.Event) error {
		if e.State == "" {
			return nil
		}
		if h.add(e); after != nil && after(h, e) {
			return errEnough
		}
		return nil
	}})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return h, err
}

func (h *holdings) add(e *model.Event) {
	var held resource.Amount
	for i := range e.Workers {
		held += e.Workers[i].Resources[h.name]
	}
	for path := e.Queue; path != ""; path = path.Parent() {
		h.amount[path] += held - h.ofJob[e.ID]
		h.peak[path] = max(h.peak[path], h.amount[path])
	}
	h.ofJob[e.ID] = held
}

// inUnits returns an amount as people count it.
func inUnits(name resource.Name, a resource.Amount) *float64 {
	if name.InThousandths() {
		return new(float64(a) / float64(resource.Whole))
	}
	return new(float64(a))
}
