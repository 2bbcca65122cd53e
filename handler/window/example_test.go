package window_test

import (
	"fmt"
	"iter"
	"math"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/handler/handlertest"
	"github.com/grainmill/grainmill/handler/window"
	"github.com/grainmill/grainmill/internal/testbed"
)

const sensorsYAML = `
app_name: sensors
topics:
  - {topic_name: readings, key_name: sensor, schema: "sensor string, degrees double"}
tables:
  - table_name: sensors
    action_handlers:
      - type: window
        actions:
          - action_name: moved
            partition_by: sensor
            query: from readings#window.my:deadband(degrees, 2) select sensor, degrees insert into changes
`

// deadband holds one event, until another's field differs from it by more than a width.
type deadband struct {
	field window.Field
	width float64
}

func newDeadband(p *window.Params) (window.Window, error) {
	return deadband{field: p.NumberField("field"), width: p.Float("width")}, nil
}

func (w deadband) Process(s *window.Step, e window.Event) error {
	held := s.Queue(0)
	if held.Len() > 0 {
		if math.Abs(w.field.Of(e).Float()-w.field.Of(held.Front()).Float()) <= w.width {
			return nil
		}
		s.Expire(held.Pop())
	}
	held.Push(e)
	s.Enter(e)
	return nil
}

func (deadband) Find(s *window.Step) iter.Seq[window.Event] { return s.Queue(0).All() }

// A plugin would give the option to handler.Serve. Here it runs in the test kit.
func Example() {
	t := new(testbed.ExampleT) // in a test, this is its *testing.T
	defer t.End()

	app := handlertest.FromYAML(t, sensorsYAML, nil, window.Register("my:deadband", newDeadband))
	for _, degrees := range []float64{20.5, 21, 23.5, 22, 18.5} {
		app.Append("readings", "oven", handler.JSON(map[string]any{"sensor": "oven", "degrees": degrees}))
	}
	for _, e := range app.Events("changes") {
		fmt.Println(e.Payload)
	}
	// Output:
	// {"sensor":"oven","degrees":20.5}
	// {"sensor":"oven","degrees":23.5}
	// {"sensor":"oven","degrees":18.5}
}
