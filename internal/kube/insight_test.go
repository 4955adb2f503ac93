package kube

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/wire"
)

// page reads a path from the scheduler's socket.
func (w *world) page(path string) string {
	w.t.Helper()
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", w.path("data/allot.sock"))
	}}
	request, err := http.NewRequestWithContext(w.ctx, http.MethodGet, "http://localhost"+path, nil)
	check(w.t, err)
	response, err := (&http.Client{Transport: transport}).Do(request)
	check(w.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(w.t, errors.Join(err, equal(response.StatusCode, http.StatusOK)))
	return string(body)
}

func TestFiguresPlansAndPagesWorkOnACluster(t *testing.T) {
	w := newWorld(t)
	w.addNodes(1, 8)
	w.start(quick + "queues: [{name: owner}, {name: guest}]\n")
	w.addPod("guest", 8, inQueue("guest"))
	w.run("guest", 1)
	w.addPod("own", 8, inQueue("owner"))
	w.job("own", model.Pending)

	w.eventually("the figures count both jobs", func() error {
		usage, err := w.allot.Figures(w.ctx, wire.UsageQuery{})
		if err != nil {
			return err
		}
		return errors.Join(equal(usage.Total.Submitted, 2), equal(usage.Total.Allocated > 0, true))
	})
	w.eventually("the metrics name the queues", func() error { return contains(w.page("/metrics"), `queue="guest"`, `queue="owner"`) })
	check(t, contains(w.page("/"), "<html"))
	_, err := w.allot.Alerts(w.ctx)
	check(t, err)

	plan, err := w.allot.Plan(w.ctx, []byte(ownerAndGuest), wire.PlanQuery{})
	check(t, err)
	if !slices.ContainsFunc(plan.Effects, func(e wire.Effect) bool { return e.Queue == "guest" }) {
		t.Errorf("a guarantee for the owner would evict the guest, but the plan is %+v", plan)
	}
	w.evictions(0)
}
