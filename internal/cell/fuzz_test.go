package cell_test

import (
	"reflect"
	"testing"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/value"
)

func FuzzCells(f *testing.F) {
	head := cell.Head{Value: value.Int(1), First: &cell.Timer{Name: "t", Due: 5, Payload: value.Text("p")}, Wake: 5, Parts: 1, Holds: 1}
	f.Add(string(head.Append(nil)), uint64(0))
	f.Add("\x00\x00\x02", uint64(1))
	f.Add("\x01\x03\x01\xff", uint64(1))
	f.Fuzz(func(t *testing.T, stored string, item uint64) {
		if h := cell.ParseHead(stored); h.Exists() || h.Holds > 0 {
			if again := cell.ParseHead(string(h.Append(nil))); !reflect.DeepEqual(again, h) {
				t.Fatalf("%+v came back as %+v", h, again)
			}
		}
		if timer := cell.ParseTimer(stored); *cell.ParseTimer(string(timer.Append(nil))) != *timer {
			t.Fatalf("%+v changed", timer)
		}
		if bounds := cell.ParseBounds(value.Text(stored)); bounds.Len() != 0 && cell.ParseBounds(bounds.Value()) != bounds {
			t.Fatalf("%+v changed", bounds)
		}
		cell.ListItem(func([]byte) value.Value { return value.Text(stored) }, nil, "list", item)
	})
}
