package convert

import (
	"math"
	"time"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

const (
	kaiUnlimited       = -1
	kaiDefaultPriority = 100
)

// kaiUnits holds the amount in each of KAI's units: a GPU, a millicore and a megabyte.
var kaiUnits = resource.List{resource.GPU: resource.Whole, resource.CPU: 1, resource.Memory: 1_000_000}

// KAI converts the KAI Scheduler's Queues.
func KAI(sources []config.Source, options Options) (*Result, error) {
	d, tree := newDraft("KAI Scheduler"), newFamily()
	objects := d.objects(sources, "scheduling.run.ai", "Queue")
	for _, o := range objects {
		tree.queue(o.name, o.name, o.at())
	}
	for _, o := range objects {
		if parent := o.get("spec", "parentQueue"); parent.text() != "" {
			tree.adopt(tree.byName[o.name], parent)
		}
	}
	d.link(tree.queues, tree.parents)
	for _, q := range tree.queues {
		q.Tier = new(kaiDefaultPriority)
	}
	for _, o := range objects {
		q, spec := tree.byName[o.name], o.get("spec")
		q.why["name"] = spec.get("displayName").text()
		q.Tier = new(int(spec.get("priority").number(kaiDefaultPriority, math.MinInt32)))
		readKAIResources(q, spec.get("resources"), options.Capacity)
		readKAIMinRuntime(q, spec)
		spec.warnOfTheRest()
	}
	for _, o := range objects {
		q := tree.byName[o.name]
		for _, n := range q.childGuarantees().Names() {
			if quota := o.get("spec", "resources", string(n), "quota"); quota.number(0, kaiUnlimited) == 0 {
				quota.warn("is 0, below its children's; it is guaranteed their sum")
			}
		}
	}
	d.policy.Rebalance, d.why["rebalance"] = model.RebalanceAlways, "KAI reclaims up to a fair share, and not only up to a quota"
	return d.finish()
}

func readKAIResources(q *queue, resources field, capacity resource.List) {
	weight := resources.get("gpu", "overQuotaWeight").number(0, 0)
	q.Weight = decimalOf(weight)
	for _, n := range kaiUnits.Names() {
		entry := resources.get(string(n))
		amount := func(f field) resource.Amount {
			number := f.number(0, kaiUnlimited)
			if number < 0 {
				return resource.Unbounded
			}
			return resource.Amount(min(math.Round(number*float64(kaiUnits[n])), float64(resource.Largest)))
		}
		quota, limit := amount(entry.get("quota")), amount(entry.get("limit"))
		if limit != resource.Unbounded {
			q.Max[n] = limit
		}
		if !entry.get("limit").exists() {
			entry.get("limit").warn("is not set, which in KAI allows nothing, so max is 0; remove that to lift the limit")
		}
		// A guarantee binds only what it names, so leaving out CPU or memory makes it unlimited.
		if quota == resource.Unbounded && n == resource.GPU && len(q.children) == 0 {
			if all, known := capacity[n]; known || limit != resource.Unbounded {
				if quota = limit; known {
					quota = min(limit, all)
				}
			} else {
				entry.get("quota").warn("is unlimited, which is not carried over; give --capacity gpu=N to guarantee it the whole cluster")
			}
		}
		if quota > 0 && quota != resource.Unbounded {
			q.Guarantee[n] = quota
		}
		if own := entry.get("overQuotaWeight"); own.number(weight, 0) != weight {
			own.warn("is not carried over: a queue has one weight, and it is that of gpu")
		}
	}
}

func readKAIMinRuntime(q *queue, spec field) {
	for _, key := range []string{"reclaimMinRuntime", "preemptMinRuntime"} {
		f := spec.get(key)
		if !f.exists() {
			continue
		}
		parsed, err := time.ParseDuration(f.text())
		if err != nil || parsed < 0 {
			f.fail("%q is not a duration; write it like 90s or 1h30m", f.text())
		}
		least := model.Duration(parsed.Milliseconds())
		if model.Value(q.MinRuntime, least) != least {
			f.warn("differs from reclaimMinRuntime; minRuntime serves for both, and is the longer")
		}
		q.MinRuntime = new(max(least, model.Value(q.MinRuntime, 0)))
	}
}
