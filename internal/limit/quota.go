package limit

import "sync"

// Quota shares something out among apps, so that no one of them can take all. It never makes a taker wait, as
// what waits would itself have no bound. It is safe for concurrent use.
type Quota struct {
	PerApp, InAll int

	mu    sync.Mutex
	total int
	held  map[string]int
}

// Take reports whether n more fit, with spare left over. If they do, Give must return them.
func (q *Quota) Take(app string, n, spare int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.held[app]+n+spare > q.PerApp || q.total+n+spare > q.InAll {
		return false
	}
	if q.held == nil {
		q.held = map[string]int{}
	}
	q.held[app] += n
	q.total += n
	return true
}

// Give returns what was taken.
func (q *Quota) Give(app string, n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.total -= n; q.held[app] == n {
		delete(q.held, app)
	} else {
		q.held[app] -= n
	}
}
