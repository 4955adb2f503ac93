package convert

import (
	"slices"
	"strings"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/model"
)

const volcanoRoot = "root"

// Volcano converts Volcano's Queues.
func Volcano(sources []config.Source, _ Options) (*Result, error) {
	d, tree := newDraft("Volcano"), newFamily()
	objects := d.objects(sources, "scheduling.volcano.sh", "Queue")
	queues := map[*object]*queue{}
	for _, o := range objects {
		if o.name != volcanoRoot {
			queues[o] = placeVolcanoQueue(tree, o)
		}
	}
	byWeight := true
	for _, o := range objects {
		spec := o.get("spec")
		if q := queues[o]; q != nil {
			byWeight = !readVolcanoQueue(q, o) && byWeight
			if parent := spec.get("parent"); parent.text() != "" && parent.text() != volcanoRoot {
				tree.adopt(q, parent)
			}
		} else { // The root has no siblings, so these say nothing.
			spec.get("weight")
			spec.get("reclaimable")
		}
		spec.warnOfTheRest()
	}
	d.link(tree.queues, tree.parents)
	for _, q := range tree.queues {
		if len(q.children) > 0 {
			q.MinRuntime, q.Order = nil, "" // Allot's children would inherit them, and Volcano's do not.
		}
	}
	if byWeight && len(tree.queues) > 1 {
		d.policy.Rebalance, d.why["rebalance"] = model.RebalanceAlways, "no queue says what it deserves, so Volcano reclaims by weight"
	}
	return d.finish()
}

// placeVolcanoQueue makes a queue, and those above it if annotations give it a path such as root/eng/prod.
func placeVolcanoQueue(tree *family, o *object) *queue {
	annotations := o.get("metadata", "annotations")
	hierarchy, weighted := annotations.get("volcano.sh/hierarchy"), annotations.get("volcano.sh/hierarchy-weights")
	names, weights := strings.Split(hierarchy.text(), "/"), strings.Split(weighted.text(), "/")
	switch {
	case !hierarchy.exists() || hierarchy.text() == volcanoRoot:
		return tree.queue(o.name, o.name, o.at())
	case len(names) != len(weights) || slices.Contains(names, "") || len(names) > model.MaxQueueDepth:
		hierarchy.fail("it needs up to %d names and as many hierarchy-weights, like root/eng/prod and 1/2/8", model.MaxQueueDepth)
		return tree.queue(o.name, o.name, o.at())
	}
	var q *queue
	for i, name := range names {
		if i == 0 && name == volcanoRoot {
			continue
		}
		parent := q
		q = tree.queue("/"+strings.Join(names[:i+1], "/"), name, o.at())
		tree.parents[q] = parent
		switch weight, err := parseNumber(weights[i], 0); {
		case err != nil:
			weighted.fail("%v", err)
		case q.Weight == nil:
			q.Weight = decimalOf(weight)
		case *q.Weight != *decimalOf(weight):
			weighted.warn("gives %q the weight %s, but an earlier queue gave it %s, which stands", name, weights[i], q.Weight)
		}
	}
	if q.why["name"] != "" {
		hierarchy.fail("another queue has the same path; change one")
	}
	q.why["name"] = "was " + o.name
	return q
}

// readVolcanoQueue reports whether the queue states what it deserves.
func readVolcanoQueue(q *queue, o *object) bool {
	spec := o.get("spec")
	deserved := spec.get("deserved").resources()
	q.Guarantee, q.Max = deserved.With(nil), spec.get("capability").resources()
	// What Volcano calls a guarantee is never lent.
	for n, kept := range spec.get("guarantee", "resource").resources() {
		q.Guarantee[n] = max(q.Guarantee[n], kept)
		q.Lend[n] = q.Guarantee[n] - kept
	}
	if weight := spec.get("weight").number(1, 0); q.Weight == nil {
		q.Weight = decimalOf(max(weight, 1))
	} else if weight > 1 {
		spec.get("weight").warn("is not carried over: hierarchy-weights takes its place")
	}
	q.Tier = new(int(spec.get("priority").number(0, 0)))
	if spec.get("reclaimable").oneOf("true", "false") == "false" {
		q.neverEvict("reclaimable: false")
	}
	if spec.get("dequeueStrategy").oneOf("traverse", "fifo") == "fifo" {
		q.Order = model.OrderStrict
	}
	if equalsAny(o.get("status", "state").text(), "Closed", "Closing") {
		q.Draining = new(true)
	}
	return len(deserved) > 0
}
