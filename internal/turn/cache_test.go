package turn

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grainmill/grainmill/internal/app"
)

func TestUnusedGrainsLeaveTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, err := NewRunner(&app.App{Tables: []*app.Table{{ID: 1}}}, &Program{}, Options{Logger: slog.Default()})
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		s := r.session(1)
		use := func(key string) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if s.grains[1][key] == nil {
				s.grains[1][key] = &state{key: key}
			}
			r.cache.recount(s.grains[1][key])
		}
		for i := range 5000 {
			use(fmt.Sprint(i))
		}
		time.Sleep(ageEvery + time.Second)
		use("7")
		time.Sleep(ageEvery)
		r.mu.Lock()
		defer r.mu.Unlock()
		if keys := slices.Collect(maps.Keys(s.grains[1])); !slices.Equal(keys, []string{"7"}) || r.cache.bytes != int(s.grains[1]["7"].size()) {
			t.Errorf("the cache has %d grains in %d bytes", len(keys), r.cache.bytes)
		}
	})
}
