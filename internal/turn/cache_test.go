package turn

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

func TestUnusedGrainsLeaveTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, err := NewRunner(&app.App{Tables: []*app.Table{{ID: 1}}}, &Program{}, Options{Logger: slog.Default()})
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		shelf := r.session(1).shelves[1]
		// has uses a grain, and reports whether it was cached. Odd ones are too large to be kept flat.
		has := func(n int) bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			j := &job{Job: wire.Job{Key: fmt.Sprint(n)}}
			found := shelf.find(j)
			if !found {
				j.own, j.state = state{key: j.Key, head: cell.Head{Value: value.Text(strings.Repeat("x", n%2*2*smallHead))}}, &j.own
			}
			r.cache.keep(shelf, j)
			return found
		}
		for n := range 5000 {
			has(n)
		}
		time.Sleep(ageEvery + time.Second)
		if !has(7) || !has(8) {
			t.Error("a grain left the cache after one round")
		}
		time.Sleep(ageEvery)
		r.mu.Lock()
		if bytes := r.cache.young + r.cache.old + r.cache.states; shelf.states.Len() > 10 || bytes > 10_000 {
			t.Errorf("the cache still has %d states, and %d bytes", shelf.states.Len(), bytes)
		}
		r.mu.Unlock()
		if !has(7) || !has(8) || has(10) {
			t.Error("the cache kept the wrong grains")
		}
	})
}
