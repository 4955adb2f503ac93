package convert

import (
	"slices"
	"strings"

	"allot.dev/allot/internal/resource"
)

// kueueQuota is the quota of a ClusterQueue or a Cohort, summed over its flavors.
type kueueQuota struct {
	nominal resource.List
	// borrow and lend are Unbounded where a flavor sets no limit.
	borrow, lend resource.List
	// kept is what a ClusterQueue never lends.
	kept resource.List
	// anyModel says that some of its GPUs are of a flavor that picks no model.
	anyModel bool
}

func (r *kueueReader) readQuota(o *object) *kueueQuota {
	quota := &kueueQuota{nominal: resource.List{}, borrow: resource.List{}, lend: resource.List{}, kept: resource.List{}}
	for _, group := range o.get("spec", "resourceGroups").items() {
		var quoted, merged []string
		flavors := group.get("flavors").items()
		for _, flavor := range flavors {
			name := flavor.get("name").text()
			for _, entry := range flavor.get("resources").items() {
				quoted = append(quoted, entry.get("name").text())
				if n, ok := entry.resourceName(entry.get("name").text()); ok {
					quota.add(entry, n, r.models[name])
					if n != resource.GPU || r.models[name] == "" {
						merged = append(merged, string(n))
					}
				}
			}
		}
		if len(flavors) > 1 && len(merged) > 0 {
			group.get("flavors").warn("are added up for %s: a quota tells nodes apart only by the model of their GPUs", strings.Join(union(merged), ", "))
		}
		for _, covered := range group.get("coveredResources").items() {
			if !slices.Contains(quoted, covered.text()) {
				covered.warn("is %s, for which no flavor has a quota, so it is not limited", covered.text())
			}
		}
	}
	return quota
}

func (k *kueueQuota) add(entry field, n resource.Name, gpuModel string) {
	limit := func(key string) resource.Amount {
		if !entry.get(key).exists() {
			return resource.Unbounded
		}
		return entry.get(key).amount(n)
	}
	names := []resource.Name{n}
	if n == resource.GPU && gpuModel != "" {
		names = append(names, resource.OfModel(gpuModel))
	}
	k.anyModel = k.anyModel || (n == resource.GPU && gpuModel == "")
	nominal, borrow, lend := entry.get("nominalQuota").amount(n), limit("borrowingLimit"), limit("lendingLimit")
	for _, name := range names {
		k.nominal[name] = k.nominal[name].Plus(nominal)
		k.borrow[name] = k.borrow[name].Plus(borrow)
		k.lend[name] = k.lend[name].Plus(lend)
		k.kept[name] = k.kept[name].Plus(max(nominal-lend, 0))
	}
}

// applyQuota sets the amounts of q and all beneath it, and returns their whole quota: a Cohort's adds to its children's.
func (r *kueueReader) applyQuota(q *queue, top bool) resource.List {
	total, own := resource.List{}, r.quotas[q]
	for _, child := range q.children {
		addTo(total, r.applyQuota(child, false))
	}
	if own == nil {
		own = &kueueQuota{}
	}
	addTo(total, own.nominal)
	for n := range own.nominal {
		if total[n] > 0 {
			q.Guarantee[n] = total[n]
		}
		if q.Lend[n] = own.lend[n]; r.clusterQueues[q] != nil {
			q.Lend[n] = total[n] - own.kept[n]
		}
		if own.borrow[n] != resource.Unbounded {
			q.Max[n], q.why["max"] = total[n].Plus(own.borrow[n]), "nominalQuota + borrowingLimit"
		}
	}
	if top && len(total) > 0 {
		q.Max, q.why["max"] = total.With(nil), "it has no cohort to borrow from"
	}
	return total
}

// barUncovered keeps a ClusterQueue from what others have a quota of and it has none, as Kueue does.
func (r *kueueReader) barUncovered(q *queue, o *object, offered resource.List) {
	own := r.quotas[q]
	_, hasGPUs := own.nominal[resource.GPU]
	for _, n := range offered.Names() {
		_, covered := own.nominal[n]
		switch _, isModel := n.Model(); {
		case covered, isModel && (own.anyModel || !hasGPUs):
		case n == resource.CPU || n == resource.Memory:
			o.warn("has no quota of %s; Kueue admits no pod that asks for it, but Allot does", n)
		default:
			q.Max[n] = 0
		}
	}
	if _, anyGPUs := offered[resource.GPU]; !anyGPUs && !hasGPUs {
		r.warn(o.at(), "no ClusterQueue has a quota of nvidia.com/gpu, so GPUs are not limited; Kueue would admit no pod that asks for one")
	}
}
