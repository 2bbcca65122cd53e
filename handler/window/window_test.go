package window_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/handler/handlertest"
	"github.com/grainmill/grainmill/handler/window"
)

// refusable keeps the complaint with which the kit would end a test.
type refusable struct {
	*testing.T
	complaint string
}

func (r *refusable) Fatalf(format string, args ...any) {
	r.complaint = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestNumberFieldRefusesAnythingElseAtDeploy(t *testing.T) {
	for argument, refused := range map[string]bool{"degrees": false, "degrees * 2": false, "sensor": true, "degrees > 1": true, "7": true} {
		r, ended := &refusable{T: t}, make(chan struct{})
		go func() {
			defer close(ended)
			handlertest.FromYAML(r, strings.Replace(sensorsYAML, "(degrees,", "("+argument+",", 1), nil, window.Register("my:deadband", newDeadband))
		}()
		<-ended
		if refused && !strings.Contains(r.complaint, "must be a field that holds a number") || !refused && r.complaint != "" {
			t.Errorf("%s gave %q", argument, r.complaint)
		}
	}
}
