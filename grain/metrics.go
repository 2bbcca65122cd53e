package grain

import (
	"maps"
	"strings"
	"sync"

	"github.com/grainmill/grainmill/internal/meter"
)

// maxMetrics bounds the names, which a handler might make from its keys. Later ones are ignored.
const maxMetrics = 10_000

// Metrics holds what an app's turns have done, and the counters and gauges that they have set, since the server started.
// The zero value is ready, and it is safe for concurrent use.
type Metrics struct {
	Epochs meter.Timer // their commits

	mu       sync.Mutex
	readings readings
	work     map[uint32]*Work // by action
}

type readings struct{ counters, gauges map[string]float64 }

func (r *readings) record(gauge bool, name string, n float64) {
	if r.counters == nil {
		r.counters, r.gauges = map[string]float64{}, map[string]float64{}
	}
	kind := r.counters
	if gauge {
		kind = r.gauges
	}
	before, known := kind[name]
	if !known && len(kind) >= maxMetrics {
		return
	}
	if !gauge {
		n += before
	}
	kind[strings.Clone(name)] = n
}

func (m *Metrics) merge(r readings) {
	if r.counters == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, n := range r.counters {
		m.readings.record(false, name, n)
	}
	for name, n := range r.gauges {
		m.readings.record(true, name, n)
	}
}

// Read returns copies of the counters and the gauges.
func (m *Metrics) Read() (counters, gauges map[string]float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.readings.counters), maps.Clone(m.readings.gauges)
}
