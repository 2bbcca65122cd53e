package table

import (
	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/value"
)

// Part is a list, a map or a timer of a grain.
type Part struct {
	Cell  string // parts come in the order of this
	Name  string
	Len   int // of a list or a map
	List  bool
	Timer *cell.Timer
}

// Parts visits a grain's lists, maps and timers, from a Cell on.
func (g Grain) Parts(head *cell.Head, from string, visit func(Part) bool) (err error) {
	more, first := true, head.First // which has no cell of its own
	visitTimer := func(t *cell.Timer) {
		if name := string(cell.TimerByName(nil, t.Name)); more && name >= from {
			more = visit(Part{Cell: name, Name: t.Name, Timer: t})
		}
	}
	for _, span := range []cell.Span{cell.Lists, cell.Maps, cell.Timers} {
		if err != nil || !more {
			return err
		}
		err = walkCells(g.db, g.prefix, cell.Span{From: max(span.From, from), To: span.To}, func(name, stored []byte) bool {
			switch v := value.Load(string(stored)); span {
			case cell.Lists:
				more = visit(Part{Cell: string(name), Name: string(name[1:]), Len: cell.ParseBounds(v).Len(), List: true})
			case cell.Maps:
				more = visit(Part{Cell: string(name), Name: string(name[1:]), Len: int(v.Int())})
			default:
				if first != nil && first.Name < string(name[1:]) {
					visitTimer(first)
					first = nil
				}
				visitTimer(cell.ParseTimer(v.Text()))
			}
			return more
		})
	}
	if first != nil {
		visitTimer(first)
	}
	return err
}
