package turn

import (
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/warm"
)

// warm loads, every so often, what the next jobs are about to use.
func (l *lane) warm() {
	if l.warmed--; l.warmed > 0 || l.waiting() < 4 {
		return
	}
	var (
		fewKeys   [warm.Few]string
		fewStates [warm.Few]*state
		sum       byte
	)
	jobs := l.jobs[l.next:min(l.next+warm.Few, len(l.jobs))]
	warmJobs(jobs)
	keys, shelf := fewKeys[:0], jobs[0].shelf
	for _, j := range jobs {
		if sum += j.Messages[0]; j.shelf == shelf {
			keys = append(keys, j.Key)
		}
	}
	warm.Keep(uint64(sum))
	shelf.young.Warm(keys)
	warmStates(shelf.states.Guess(fewStates[:0], keys))
	l.warmed = len(jobs)
}

func warmJobs(jobs []*job) {
	sum := 0
	for _, j := range jobs {
		sum += j.Slot + len(j.own.key) + int(j.own.head.Written) + int(j.own.counted)
	}
	warm.Keep(uint64(sum))
}

// warmStates loads each grain's head, and the cell that it used last. Each loop goes one pointer deeper.
func warmStates(states []*state) {
	sum := 0
	for _, s := range states {
		sum += len(s.key) + int(s.counted)
	}
	for _, s := range states {
		sum += warm.Start(s.key) + warm.Start(value.Raw(s.head.Value))
		if s.cells != nil {
			sum += s.cells.Len() + s.cells.bytes
		}
		if s.head.First != nil {
			sum += int(s.head.First.Due)
		}
	}
	for _, s := range states {
		if s.cells != nil && s.cells.last != nil {
			sum += len(s.cells.last.Name) + int(s.cells.last.Value.Kind())
		}
	}
	for _, s := range states {
		if s.cells != nil && s.cells.last != nil {
			sum += warm.Start(value.Raw(s.cells.last.Value))
		}
	}
	warm.Keep(uint64(sum))
}
