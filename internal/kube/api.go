package kube

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"allot.dev/allot/api/v1alpha1"
	"allot.dev/allot/internal/model"
)

const requestTimeout = 30 * time.Second

// apiClient makes the scheduler's requests. It knows only the groups that it needs, and speaks protobuf.
type apiClient struct {
	core, batch, policy rest.Interface
	// binder speaks HTTP/1.1, which costs both ends less for each request. Watches need the health checks of HTTP/2.
	binder rest.Interface
	custom dynamic.Interface
}

func newAPIClient(from *rest.Config) (*apiClient, error) {
	config := rest.CopyConfig(from)
	// The number of requests in flight bounds the load. A rate would only slow an idle server down.
	config.QPS, config.DisableCompression, config.UserAgent = -1, true, "allot-kube"
	shared, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	plain := rest.CopyConfig(config)
	plain.NextProtos = []string{"http/1.1"}
	forBindings, err := rest.HTTPClientFor(plain)
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	faults := []error{corev1.AddToScheme(scheme), batchv1.AddToScheme(scheme), policyv1.AddToScheme(scheme)}
	client := func(path string, version schema.GroupVersion, over *http.Client) rest.Interface {
		typed := *config
		typed.APIPath, typed.GroupVersion = path, &version
		typed.ContentType, typed.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
		typed.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
		made, err := rest.RESTClientForConfigAndClient(&typed, over)
		faults = append(faults, err)
		return made
	}
	api := &apiClient{
		core:   client("/api", corev1.SchemeGroupVersion, shared),
		binder: client("/api", corev1.SchemeGroupVersion, forBindings),
		batch:  client("/apis", batchv1.SchemeGroupVersion, shared),
		policy: client("/apis", policyv1.SchemeGroupVersion, shared),
	}
	api.custom, err = dynamic.NewForConfigAndClient(config, shared)
	return api, errors.Join(append(faults, err)...)
}

func everyObject(client rest.Interface, resource string) *cache.ListWatch {
	return cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, fields.Everything())
}

func (a *apiClient) everyCustom(resource schema.GroupVersionResource) *cache.ListWatch {
	client := a.custom.Resource(resource)
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return client.List(ctx, o) },
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			return client.Watch(ctx, o)
		},
	}
}

// onPod aims a request at a pod. The client does not repeat it: the caller knows whether that is safe.
func onPod(request *rest.Request, pod *object) *rest.Request {
	return request.Namespace(pod.Namespace).Resource("pods").Name(pod.Name).Timeout(requestTimeout).MaxRetries(0)
}

// bind also records the job's id on the pod, since the server copies a binding's annotations.
func (a *apiClient) bind(ctx context.Context, pod *object, node model.NodeName, id model.JobID) error {
	return onPod(a.binder.Post(), pod).SubResource("binding").Body(&corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.uid, Annotations: map[string]string{v1alpha1.KeyJobID: string(id)},
		},
		Target: corev1.ObjectReference{Kind: "Node", Name: string(node)},
	}).Do(ctx).Error()
}

// evict leaves the grace period out, so the pod's own applies.
func (a *apiClient) evict(ctx context.Context, pod *object, dryRun bool) error {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.uid}}
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return onPod(a.core.Post(), pod).SubResource("eviction").Body(&policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: options,
	}).Do(ctx).Error()
}

// current returns the pod as it is now, or nil if it is gone.
func (a *apiClient) current(ctx context.Context, pod *object) (*corev1.Pod, error) {
	var found corev1.Pod
	err := onPod(a.core.Get(), pod).Do(ctx).Into(&found)
	if apierrors.IsNotFound(err) || err == nil && found.UID != pod.uid {
		return nil, nil
	}
	return &found, err
}

// answered reports whether the API server turned a request down, as opposed to losing it or being too busy for it.
func answered(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code := int(status.Status().Code)
	if code == http.StatusTooManyRequests {
		return apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause)
	}
	return !apierrors.IsServerTimeout(err) &&
		!slices.Contains([]int{http.StatusUnauthorized, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}, code)
}
