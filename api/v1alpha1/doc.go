// Package v1alpha1 holds the Kubernetes resources of the allot.dev group, and the names of Allot's labels and annotations.
//
// After a change here, run `make generate`.
//
// +groupName=allot.dev
// +kubebuilder:object:generate=true
package v1alpha1

import (
	_ "embed" // The definition is built in, so that the program can print it.

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of this package.
var GroupVersion = schema.GroupVersion{Group: "allot.dev", Version: "v1alpha1"}

// Queues is the resource that holds Queue objects.
var Queues = GroupVersion.WithResource("queues")

// QueueDefinition is the CustomResourceDefinition of Queue, as YAML.
//
//go:embed allot.dev_queues.yaml
var QueueDefinition string

// AddToScheme registers this package's types.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &Queue{}, &QueueList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
