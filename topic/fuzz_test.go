package topic_test

import (
	"testing"

	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/topic"
)

func FuzzBlock(f *testing.F) {
	event := &wire.Event{Key: "k", Payload: value.Int(1)}
	f.Add(string(wire.AppendEvent(wire.AppendEvent([]byte{2, 5, 0, 0}, event), event)), uint64(2), uint64(1))
	f.Add("\x01\x05\x00\x00", uint64(1), uint64(0))
	f.Add("\x00\x00\x00\x00\x00\x00\x00", uint64(1), uint64(1)<<60)
	f.Fuzz(func(t *testing.T, data string, end, from uint64) {
		c := topic.Log(1).Cursor(from)
		c.Supply(topic.Page{Blocks: []topic.Block{{End: end, Data: data}}, UpTo: end})
		for events := 0; c.Buffered() > 0; events++ {
			if e, err := c.Next(); e == nil || err != nil {
				return
			}
			if c.Advance(); events > len(data) {
				t.Fatal("the block has more events than bytes")
			}
		}
	})
}
