package turn

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grainmill/grainmill/internal/app"
)

// A slow lane's worker leaves its results to the monitor, which sees nothing of a job that runs between two ticks.
func TestMonitorLeavesNoResultsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reported, sent := 0, 0
		r, err := NewRunner(&app.App{}, &Program{}, Options{Logger: slog.New(slog.DiscardHandler), Send: func([]byte) { sent++ }})
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		r.mu.Lock()
		defer r.mu.Unlock()
		s := r.session(1)
		for r.kick(); r.monitoring; r.mu.Lock() {
			if s.results == nil {
				s.results = r.newResults(s, 0)
				reported++
			}
			r.mu.Unlock()
			time.Sleep(tickEvery)
			synctest.Wait()
		}
		if sent != reported {
			t.Errorf("%d results were reported, and %d sent", reported, sent)
		}
	})
}
