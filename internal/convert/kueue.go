package convert

import (
	"cmp"
	"slices"
	"strings"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

const (
	namespaceLabel = "kubernetes.io/metadata.name"
	hostLabel      = "kubernetes.io/hostname"
)

// gpuModelLabels are the node labels by which a flavor picks a model of GPU.
var gpuModelLabels = []string{"nvidia.com/gpu.product", "cloud.google.com/gke-accelerator"}

type kueueReader struct {
	*draft
	tree *family
	// models holds the GPU model of each flavor that picks one.
	models map[string]string
	quotas map[*queue]*kueueQuota
	// clusterQueues holds the object of each queue that is no cohort.
	clusterQueues map[*queue]*object
}

// Kueue converts Kueue's ClusterQueues and Cohorts, with the flavors, topologies and LocalQueues that they use.
func Kueue(sources []config.Source, _ Options) (*Result, error) {
	r := kueueReader{newDraft("Kueue"), newFamily(), map[string]string{}, map[*queue]*kueueQuota{}, map[*queue]*object{}}
	objects := r.objects(sources, "kueue.x-k8s.io", "ClusterQueue", "Cohort", "ResourceFlavor", "Topology", "LocalQueue")
	each := func(kind string, read func(*object)) {
		for _, o := range objects {
			if o.kind == kind {
				read(o)
			}
		}
	}
	each("Topology", r.readTopology)
	each("ResourceFlavor", r.readFlavor)
	each("Cohort", func(o *object) {
		r.readMember(o, cmp.Or(o.get("spec", "parentName").text(), o.get("spec", "parent").text()))
	})
	each("ClusterQueue", r.readClusterQueue)
	local := map[*queue][]string{}
	each("LocalQueue", func(o *object) {
		target := o.get("spec", "clusterQueue")
		if q := r.tree.byName["ClusterQueue/"+target.text()]; q != nil {
			local[q] = append(local[q], cmp.Or(o.get("metadata", "namespace").text(), "default"))
			o.warn("is no queue of its own; its pods name %q, by its path, in the label allot.dev/queue", q.Name)
		} else {
			target.warn("names %q, which is not in these files, so the LocalQueue is not carried over", target.text())
		}
	})
	if len(r.tree.queues) == 0 && len(r.faults) == 0 {
		r.fail(config.Position{File: sources[0].Name}, "there is no ClusterQueue or Cohort here; add their files")
	}
	r.link(r.tree.queues, r.tree.parents)
	for _, top := range r.top.children {
		r.applyQuota(top, true)
		r.readPreemption(top)
	}
	offered := r.top.guarantees()
	for _, q := range r.tree.queues {
		if o := r.clusterQueues[q]; o != nil {
			r.barUncovered(q, o, offered)
			readNamespaces(q, o.get("spec", "namespaceSelector"), local[q])
		} else if len(q.children) == 0 {
			r.warn(q.at, "Cohort %q has no ClusterQueue in these files, so it becomes a queue that takes jobs itself", q.Name)
		}
	}
	for _, o := range objects {
		o.get("spec").warnOfTheRest()
	}
	return r.finish()
}

func (r *kueueReader) readTopology(o *object) {
	var levels []string
	for _, level := range slices.Backward(o.get("spec", "levels").items()) { // Kueue lists the largest domain first.
		if label := level.get("nodeLabel").text(); label != hostLabel {
			levels = append(levels, label)
		}
	}
	if r.policy.Topology == nil {
		r.policy.Topology = levels
	} else if !slices.Equal(levels, r.policy.Topology) {
		o.warn("is not carried over: a cluster has one topology, and it is the first")
	}
}

func (r *kueueReader) readFlavor(o *object) {
	o.get("spec", "topologyName").text() // The one topology serves all nodes.
	for label, value := range o.get("spec", "nodeLabels").entries() {
		if slices.Contains(gpuModelLabels, label) {
			r.models[o.name] = value.text()
		}
	}
}

// readMember reads what ClusterQueues and Cohorts have in common. A cohort needs no object of its own.
func (r *kueueReader) readMember(o *object, cohort string) *queue {
	var parent *queue
	if cohort != "" {
		parent = r.tree.queue("Cohort/"+cohort, cohort, o.at())
	}
	q := r.tree.queue(o.kind+"/"+o.name, o.name, o.at())
	q.at, r.tree.parents[q], r.quotas[q] = o.at(), parent, r.readQuota(o)
	if weight := o.get("spec", "fairSharing", "weight"); weight.exists() {
		number, err := parseNumber(weight.text(), 0)
		if err != nil { // It is a quantity, so 0.75 may read 750m.
			number = float64(weight.amount(resource.CPU)) / float64(resource.Whole)
		}
		q.Weight = decimalOf(number)
	}
	return q
}

func (r *kueueReader) readClusterQueue(o *object) {
	spec := o.get("spec")
	q := r.readMember(o, cmp.Or(spec.get("cohortName").text(), spec.get("cohort").text()))
	r.clusterQueues[q] = o
	if spec.get("queueingStrategy").oneOf("BestEffortFIFO", "StrictFIFO") == "StrictFIFO" {
		q.Order = model.OrderStrict
	}
	stop := spec.get("stopPolicy").oneOf("None", "Hold", "HoldAndDrain")
	if stop != "None" {
		q.Paused = new(true)
	}
	if stop == "HoldAndDrain" {
		spec.get("stopPolicy").warn("pauses the queue, but evicts nothing")
	}
}

// readPreemption looks at one tree of cohorts. Kueue says who may evict, and Allot who may be evicted.
func (r *kueueReader) readPreemption(top *queue) {
	evicts := false
	var differences []func()
	top.walk(func(q *queue) {
		o := r.clusterQueues[q]
		if o == nil {
			return
		}
		preemption := o.get("spec", "preemption")
		reclaim, within := preemption.get("reclaimWithinCohort"), preemption.get("withinClusterQueue")
		reclaims := reclaim.oneOf("Never", "LowerPriority", "Any")
		preempts := within.oneOf("Never", "LowerPriority", "LowerOrNewerEqualPriority")
		evicts = evicts || reclaims != "Never" || preempts != "Never"
		differences = append(differences, func() {
			if reclaims != "Any" && q != top {
				reclaim.warn("is %s, but in Allot it takes back its guarantee from any borrower", reclaims)
			}
			if preempts != "LowerPriority" {
				within.warn("is %s, but in Allot a job evicts those of its queue with a lower priority, and no others", preempts)
			}
		})
		if borrow := preemption.get("borrowWithinCohort", "policy"); borrow.oneOf("Never", "LowerPriority") != "Never" {
			borrow.warn("is not carried over: priority never evicts across queues; see tier and policy.rebalance")
		}
	})
	if evicts {
		for _, warn := range differences {
			warn()
		}
	} else if len(differences) > 0 {
		top.neverEvict("no ClusterQueue here preempts; remove this to let Allot evict")
		if len(differences) > 1 {
			r.warn(top.at, "Cohort %q: reclaimWithinCohort is Never throughout, so a lender waits for borrowers to end; remove minRuntime to have it reclaim", top.Name)
		}
	}
}

// readNamespaces lets in the namespaces that both pass the selector and, if any is given, have a LocalQueue.
func readNamespaces(q *queue, selector field, local []string) {
	if !selector.exists() {
		selector.warn("is not set, which in Kueue admits no namespace; here the queue is open")
	}
	var lists [][]string
	if name := selector.get("matchLabels", namespaceLabel); name.exists() {
		lists = append(lists, []string{name.text()})
	}
	for _, expression := range selector.get("matchExpressions").items() {
		key, operator := expression.get("key").text(), expression.get("operator").text()
		var names []string
		for _, value := range expression.get("values").items() {
			names = append(names, value.text())
		}
		if key == namespaceLabel && operator == "In" {
			lists = append(lists, names)
		} else {
			expression.warn("(%s %s %s) is not carried over; list the namespaces by name", key, operator, strings.Join(names, ","))
		}
	}
	if local != nil {
		lists = append(lists, local)
	}
	if len(lists) == 0 {
		return
	}
	q.Namespaces = slices.DeleteFunc(union(lists[0]), func(name string) bool {
		return slices.ContainsFunc(lists, func(list []string) bool { return !slices.Contains(list, name) })
	})
	if len(q.Namespaces) == 0 {
		q.Draining, q.why["draining"] = new(true), "no namespace both passes its selector and has a LocalQueue"
	}
}
