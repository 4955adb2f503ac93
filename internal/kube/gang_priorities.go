package kube

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"allot.dev/allot/internal/model"
)

// Admission copies a class's value into a pod, but not into the PodGroups of other projects.
var priorityClasses = schema.GroupVersionResource{Group: "scheduling.k8s.io", Version: "v1", Resource: "priorityclasses"}

type priorityClass struct {
	value         model.Priority
	nonPreempting bool
}

func readPriorityClass(from *unstructured.Unstructured) *priorityClass {
	// The API server has validated both fields.
	value, _, _ := unstructured.NestedInt64(from.Object, "value")
	policy, _, _ := unstructured.NestedString(from.Object, "preemptionPolicy")
	return &priorityClass{value: model.Priority(value), nonPreempting: policy == string(corev1.PreemptNever)}
}

func (c *cluster) onPriorityClass(ch change[priorityClass]) {
	assign(c.priorityClasses, ch.name.Name, ch.live())
	for key, group := range c.podGroups {
		if group.spec.PriorityClassName == ch.name.Name {
			c.touchAll(maps.Keys(c.podsOf[key]))
		}
	}
}

// priorityClassOf returns nil unless there is a group, and it names a class that exists.
func (c *cluster) priorityClassOf(group *podGroup) *priorityClass {
	if group == nil {
		return nil
	}
	return c.priorityClasses[group.spec.PriorityClassName]
}
