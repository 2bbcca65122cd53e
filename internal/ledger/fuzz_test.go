package ledger_test

import (
	"bytes"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/ledger"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/topic"
)

// Whatever a command holds, two replicas must both refuse it or stage the same writes.
func FuzzCommand(f *testing.F) {
	db, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem()})
	if err != nil {
		f.Fatal(err)
	}
	defer db.Close()
	var writes pebble.Batch
	keys.Set(&writes, []byte("key"), []byte("value"))
	events := topic.Batch{Events: string(wire.AppendEvent(nil, &wire.Event{Key: "k", ID: "i"})), Count: 1}
	f.Add((&ledger.Append{Log: 1, Events: events, ID: "id", HasIDs: true}).Command(1))
	f.Add((&ledger.Epoch{Sequence: 1, Publish: []ledger.Published{{Log: 1, Events: events}}, Writes: &writes}).Command(1))
	f.Add((&ledger.Gate{App: 1, Revision: 1, IDs: []uint32{1}}).Command(1, &writes))
	f.Add(ledger.Open(1, 0, 0))
	f.Add(ledger.Write(1, &writes))
	f.Add(ledger.Write(1, &writes)[:22])
	f.Add([]byte("\x03\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01\xff\xff\xff\xff\xff\x7f"))
	f.Fuzz(func(t *testing.T, command []byte) {
		apply := func() []byte {
			l, b := ledger.New(), db.NewBatch()
			if err := l.Load(db); err != nil {
				t.Fatal(err)
			}
			if _, err := l.Apply(1, command, b); err != nil {
				return nil
			}
			return b.Repr()
		}
		if !bytes.Equal(apply(), apply()) {
			t.Fatal("the replicas differ")
		}
	})
}
