package upgrade

import (
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/topic"
)

// Switch stages a shard's step from the version with these ids to the next: the removal of what goes, and the
// cursors of new subscriptions.
func Switch(b *pebble.Batch, db pebble.Reader, logs Logs, old []uint32, next *app.App) error {
	kept := IDs(next)
	gone := slices.DeleteFunc(slices.Clone(old), func(id uint32) bool { return slices.Contains(kept, id) })
	for _, id := range gone {
		keys.Drop(b, id)
	}
	if len(gone) > 0 && next.ID != 0 {
		if err := grain.DropDeadOf(b, db, next.ID, gone); err != nil {
			return err
		}
	}
	for _, s := range next.Subscriptions {
		if slices.Contains(old, s.ID) {
			continue
		}
		log := topic.Log(topicID(next, s.Topic))
		end := logs.End(log)
		offset, err := log.First(db, end)
		switch {
		case err != nil:
		case s.Start == app.StartNow:
			offset = end.Offset
		case s.Start == app.StartAtTime:
			offset, err = log.SeekTime(db, end, s.StartTime.UnixMilli())
		}
		if err != nil {
			return err
		}
		grain.WriteCursor(b, s.ID, offset)
	}
	return nil
}
