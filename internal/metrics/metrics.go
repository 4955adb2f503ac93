// Package metrics gives a server's figures to Prometheus. No label names a job or a user.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/report"
	"allot.dev/allot/internal/wire"
)

// Metrics keeps the counters of one server. Count and Snapshot must not run at the same time as each other.
type Metrics struct {
	own       *prometheus.Registry
	decisions prometheus.Histogram
	// sums is all spans since the start.
	sums report.Span
}

// New returns counters that stand at zero.
func New() *Metrics {
	m := &Metrics{own: prometheus.NewRegistry(), decisions: prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "allot_decision_seconds", Help: "How long the scheduler takes for one round of decisions.",
		Buckets: prometheus.ExponentialBuckets(10e-6, 4, 10),
	})}
	version := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "allot_build_info", Help: "Always 1, with the server's version.", ConstLabels: prometheus.Labels{"version": wire.Version()},
	})
	version.Set(1)
	m.own.MustRegister(m.decisions, version, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Decided notes how long a round of decisions took. Any goroutine may call it.
func (m *Metrics) Decided(took time.Duration) { m.decisions.Observe(took.Seconds()) }

// Count adds the next span to the counters.
func (m *Metrics) Count(span *report.Span) { m.sums.Extend(counted(span)) }

// counted returns the part of a span that has counters, so that these cannot grow with users or priorities.
func counted(span *report.Span) *report.Span {
	part := &report.Span{Room: span.Room, Tallies: map[report.Account]*report.Tally{}}
	for account, tally := range span.Tallies {
		if account.User != "" {
			continue
		}
		t := *tally
		t.Holding, t.Waits = nil, map[model.Priority]*report.Durations{}
		for priority, waits := range tally.Waits {
			if t.Waits[band(priority)] == nil {
				t.Waits[band(priority)] = &report.Durations{}
			}
			t.Waits[band(priority)].Merge(*waits)
		}
		part.Tallies[account] = &t
	}
	return part
}

// band returns the highest priority with a name that p reaches.
func band(p model.Priority) model.Priority {
	for _, named := range []model.Priority{model.Critical, model.High, model.Normal} {
		if p >= named {
			return named
		}
	}
	return model.Low
}

// Snapshot is all that one scrape gives.
type Snapshot struct {
	sums   *report.Span
	room   report.Room
	queues []model.QueueStatus
	alerts []wire.Alert
}

// Snapshot returns the counters with the open span added, and the state of this moment.
func (m *Metrics) Snapshot(open *report.Span, room report.Room, queues []model.QueueStatus, alerts []wire.Alert) *Snapshot {
	return &Snapshot{report.Join([]*report.Span{&m.sums, counted(open)}), room, queues, alerts}
}

// Handler serves a snapshot, with the metrics of the process.
func (m *Metrics) Handler(s *Snapshot) http.Handler {
	figures := prometheus.NewRegistry()
	figures.MustRegister(s)
	return promhttp.HandlerFor(prometheus.Gatherers{m.own, figures}, promhttp.HandlerOpts{})
}
