// Package meter keeps histograms of durations. They are plain values, which add up and travel between nodes.
package meter

import (
	"slices"
	"sync"
	"time"
)

// Bounds are the upper bounds of the buckets, in seconds. One more bucket takes the rest.
var Bounds = [...]float64{
	25e-8, 5e-7, 1e-6, 25e-7, 5e-6, 1e-5, 25e-6, 5e-5, 1e-4, 25e-5, 5e-4, 1e-3, 25e-4, 5e-3, 1e-2, 25e-3, 5e-2, .1, .25, .5, 1, 2.5, 5, 10, 30,
}

// Histogram counts durations by bucket.
type Histogram struct {
	Counts  [len(Bounds) + 1]uint64 `json:"counts"`
	Seconds float64                 `json:"seconds"`
}

// Observe records a sample that stands for n durations.
func (h *Histogram) Observe(took time.Duration, n uint64) {
	bucket, _ := slices.BinarySearch(Bounds[:], took.Seconds())
	h.Counts[bucket] += n
	h.Seconds += took.Seconds() * float64(n)
}

// Add adds another's counts.
func (h *Histogram) Add(other *Histogram) {
	for i, n := range other.Counts {
		h.Counts[i] += n
	}
	h.Seconds += other.Seconds
}

// Timer is a Histogram that is safe for concurrent use.
type Timer struct {
	mu        sync.Mutex
	histogram Histogram
}

// Since records the time since began.
func (t *Timer) Since(began time.Time) {
	took := time.Since(began)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.histogram.Observe(took, 1)
}

// Read returns the counts so far.
func (t *Timer) Read() Histogram {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.histogram
}
