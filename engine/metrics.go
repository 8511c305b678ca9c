package engine

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/flightlake/flightlake/internal/base/activity"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/service/matview"
	"github.com/flightlake/flightlake/internal/service/pgsync"
)

// Metrics returns the engine's Prometheus metrics, to be added to a registry.
func (e *Engine) Metrics() prometheus.Collector { return e.metrics }

// metrics counts events as they happen, and reads the rest when asked.
type metrics struct {
	engine       *Engine
	statements   *prometheus.HistogramVec
	phases       *prometheus.CounterVec
	files, bytes *prometheus.CounterVec
	rows         *prometheus.CounterVec
	commits      *prometheus.HistogramVec
	refreshes    *prometheus.CounterVec
	failedLogins prometheus.Counter
}

const (
	metricPrefix = "flightlake_"
	// catalogMetricsTimeout is well within that of a scrape.
	catalogMetricsTimeout = 2 * time.Second
)

func newMetrics(e *Engine) *metrics {
	counter := func(name, help, label string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}, []string{label})
	}
	times := func(name, help string, labels ...string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: metricPrefix + name, Help: help, Buckets: prometheus.ExponentialBuckets(0.001, 4, 12)}, labels)
	}
	m := &metrics{
		engine:       e,
		statements:   times("statement_seconds", "Time from a statement's arrival to its end.", "kind", "state"),
		phases:       counter("statement_phase_seconds_total", "Time that statements have spent in each phase.", "phase"),
		files:        counter("scan_files_total", "Data files that statements have scanned or pruned.", "outcome"),
		bytes:        counter("scan_bytes_total", "Size of the data files that statements have scanned or pruned.", "outcome"),
		rows:         counter("rows_total", "Rows that statements have returned or changed.", "outcome"),
		commits:      times("commit_seconds", "Time taken by commits.", "outcome"),
		refreshes:    counter("view_refreshes_total", "Refreshes of materialized views.", "outcome"),
		failedLogins: prometheus.NewCounter(prometheus.CounterOpts{Name: metricPrefix + "failed_logins_total", Help: "Passwords and tokens that were refused."}),
	}
	// A series that appears only with its first event hides that event from rate().
	for _, outcome := range []string{"committed", "conflict", "unknown", "failed"} {
		m.commits.WithLabelValues(outcome)
	}
	for _, outcome := range []string{matview.None, matview.Incremental, matview.Full, "failed"} {
		m.refreshes.WithLabelValues(outcome)
	}
	m.add(QueryStats{})
	return m
}

func (m *metrics) observe(q QueryStats) {
	m.statements.WithLabelValues(q.Kind, q.State).Observe(q.Duration().Seconds())
	m.add(q)
}

func (m *metrics) add(q QueryStats) {
	m.phases.WithLabelValues(activity.Queued).Add(q.Queued.Seconds())
	m.phases.WithLabelValues(activity.Planning).Add(q.Planning.Seconds())
	m.phases.WithLabelValues(activity.Running).Add(q.Running.Seconds())
	m.phases.WithLabelValues(activity.Committing).Add(q.Committing.Seconds())
	m.files.WithLabelValues("scanned").Add(float64(q.FilesScanned))
	m.files.WithLabelValues("pruned").Add(float64(max(q.FilesTotal-q.FilesScanned, 0)))
	m.bytes.WithLabelValues("scanned").Add(float64(q.BytesScanned))
	m.bytes.WithLabelValues("pruned").Add(float64(q.BytesTotal - q.BytesScanned))
	m.rows.WithLabelValues("returned").Add(float64(q.RowsReturned))
	m.rows.WithLabelValues("changed").Add(float64(q.RowsChanged))
}

func (m *metrics) observeCommit(took time.Duration, err error) {
	outcome := "failed"
	switch {
	case err == nil:
		outcome = "committed"
	case errors.Is(err, fault.OutcomeUnknown):
		outcome = "unknown"
	case errors.Is(err, fault.Conflict):
		outcome = "conflict"
	}
	m.commits.WithLabelValues(outcome).Observe(took.Seconds())
}

func (m *metrics) observeRefresh(kind string, err error) {
	if err != nil {
		kind = "failed"
	}
	m.refreshes.WithLabelValues(kind).Inc()
}

// Describe sends nothing, which makes this an unchecked collector.
func (m *metrics) Describe(chan<- *prometheus.Desc) {}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	for _, counted := range []prometheus.Collector{m.statements, m.phases, m.files, m.bytes, m.rows, m.commits, m.refreshes, m.failedLogins} {
		counted.Collect(out)
	}
	send := func(kind prometheus.ValueType, name, help string, value int64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(metricPrefix+name, help, nil, labels), kind, float64(value))
	}
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	e := m.engine
	send(gauge, "sessions", "Open sessions.", int64(len(e.usersSessions())), nil)
	send(gauge, "statements_in_progress", "Statements that run or wait.", int64(len(e.queries.Running())), nil)
	send(gauge, "statements_queued", "Statements that wait for their turn.", int64(e.slots.Waiting()), nil)
	for name, c := range e.caches() {
		label := prometheus.Labels{"cache": name}
		send(gauge, "cache_entries", "Entries in a cache.", c.Entries, label)
		send(gauge, "cache_bytes", "Size of a cache.", c.Bytes, label)
		send(counter, "cache_hits_total", "Lookups that a cache answered.", c.Hits, label)
		send(counter, "cache_misses_total", "Lookups that had to load.", c.Misses, label)
		send(counter, "cache_evictions_total", "Entries dropped for size or age.", c.Evictions, label)
	}
	send(gauge, "lease_held", "1 while this server holds the lease, and so runs sync and upkeep.", map[bool]int64{true: 1}[e.HoldsLease()], nil)
	for _, source := range e.runningSync().Statuses() {
		labels := prometheus.Labels{"source": source.Label, "target": source.Target}
		send(gauge, "sync_lag_bytes", "PostgreSQL's log beyond what a target has of a source.", source.LagBytes, labels)
		send(gauge, "sync_lag_seconds", "How long ago a target was last known to have all of a source's changes.", int64(source.Lag.Seconds()), labels)
		send(counter, "sync_rows_total", "Rows of a source's last copy, and changes since.", source.Rows, labels)
		for _, labels["state"] = range pgsync.States() {
			send(gauge, "sync_state", "1 for the state that a source is in.", map[string]int64{source.State: 1}[labels["state"]], labels)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), catalogMetricsTimeout)
	defer cancel()
	views, _ := e.views.Statuses(ctx) // The other metrics matter most while the catalog is down.
	for _, view := range views {
		label := prometheus.Labels{"view": view.Ident.String()}
		send(gauge, "view_lag_seconds", "Age of the oldest change that a materialized view does not reflect.", int64(view.Lag.Seconds()), label)
		send(gauge, "view_target_lag_seconds", "The target_lag of a materialized view, or 0.", int64(view.TargetLag.Seconds()), label)
		send(gauge, "view_failing", "1 while the last refresh of a materialized view on this server has failed.", map[bool]int64{true: 1}[view.Err != nil], label)
	}
	send(gauge, "duckdb_memory_limit_bytes", "The setting memory_limit.", e.config.MemoryLimit, nil)
	send(gauge, "arrow_memory_bytes", "The part of memory_limit that is set aside for results and uploads in progress.", e.db.ArrowBytes(), nil)
	send(gauge, "native_heap_bytes", "Memory in use on the C heap.", duckdb.HeapBytes(), nil)
	if memory, spilled, err := e.duckDBUse(); err == nil {
		send(gauge, "duckdb_memory_bytes", "Memory that DuckDB holds.", memory, nil)
		send(gauge, "duckdb_spilled_bytes", "Data that DuckDB has moved to disk.", spilled, nil)
	}
}

func (e *Engine) duckDBUse() (memory, spilled int64, err error) {
	session := e.internalSession()
	defer session.Close()
	err = session.with(context.Background(), func(c *call) error {
		rows, err := c.conn.Strings(c.ctx, "SELECT sum(memory_usage_bytes), sum(temporary_storage_bytes) FROM duckdb_memory()", nil)
		if err == nil {
			memory, err = strconv.ParseInt(rows[0][0].String, 10, 64)
		}
		if err == nil {
			spilled, err = strconv.ParseInt(rows[0][1].String, 10, 64)
		}
		return err
	})
	return memory, spilled, err
}
