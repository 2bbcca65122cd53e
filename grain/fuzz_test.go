package grain

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/ledger"
	"github.com/grainmill/grainmill/internal/link"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// soleLog commits with no Raft.
type soleLog struct {
	t      *testing.T
	db     *pebble.DB
	ledger *ledger.Ledger
	mu     sync.Mutex
	index  uint64
}

func (l *soleLog) DB() *pebble.DB { return l.db }

func (l *soleLog) Propose(_ context.Context, command []byte) (*ledger.Result, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.index++
	b := l.db.NewBatch()
	res, err := l.ledger.Apply(l.index, command, b)
	if err != nil {
		l.t.Errorf("this would stop every replica: %v", err)
		return nil, err
	}
	err = b.Commit(pebble.NoSync)
	l.ledger.Applied(res)
	return res, err
}

const fuzzTable, fuzzAction, fuzzTopic = 2, 3, 4

// FuzzPluginFrame answers a job with any bytes. The dispatcher may end, but the process must not, even once what
// the bytes said has been committed and has reached a runner inside the server.
func FuzzPluginFrame(f *testing.F) {
	first := wire.Message{Action: fuzzAction, Payload: value.Text("hold")}
	first.Caller = wire.ClientCaller("r")
	size := len(wire.AppendMessage(nil, &first))
	result := func(res wire.Result) { f.Add(byte(wire.FrameResults), wire.AppendResult([]byte{0}, &res)) }
	effect := func(kind wire.Effect, fields []byte) {
		result(wire.Result{Consumed: size, Turns: 1, Effects: string(append([]byte{byte(kind)}, fields...))})
	}
	for kind := range wire.KindWrite + 2 {
		for _, action := range []uint32{0, fuzzAction, 99} {
			effect(wire.EffectSend, wire.AppendMessage([]byte{fuzzTable, 1, 'k'}, &wire.Message{Kind: kind, Action: action, Ref: "\x01\x01mk"}))
		}
	}
	effect(wire.EffectPublish, wire.AppendEvent([]byte{fuzzTopic}, &wire.Event{Key: "k"}))
	effect(wire.EffectHead, wire.AppendString(nil, string((&cell.Head{Parts: 1, Later: 1, First: &cell.Timer{Action: 99}}).Append(nil))))
	effect(wire.EffectCell, []byte{1, 'u', 2, 2, 0})
	effect(wire.EffectClear, []byte{1, 'z', 1, 'a'})
	effect(wire.EffectWake, make([]byte, 16))
	effect(wire.EffectReply, []byte{1, 'r', 1, 2, 2, 0})
	effect(wire.EffectDead, wire.AppendMessage([]byte{1, 0}, &first))
	result(wire.Result{Slot: -1})
	result(wire.Result{Consumed: 3})
	result(wire.Result{Consumed: 1 << 20})
	for stop := range wire.StopHung + 2 {
		result(wire.Result{Stop: stop, Action: 99})
	}
	f.Add(byte(wire.FrameResults), []byte("\xff\xff\xff\xff\xff\x7f"))
	f.Add(byte(wire.FrameReads), wire.AppendRead([]byte{0}, wire.Read{Table: 99}))
	f.Add(byte(wire.FrameReads), wire.AppendRead([]byte{0}, wire.Read{Table: fuzzTable, From: "z", To: "a"}))

	f.Fuzz(func(t *testing.T, kind byte, body []byte) {
		must := func(err error) {
			if t.Helper(); err != nil {
				t.Fatal(err)
			}
		}
		running, done := make(chan struct{}), make(chan struct{})
		defer close(done)
		var once sync.Once
		actions := handler.Actions{"on": func(g *handler.Grain, _ handler.Message) error {
			held := false
			if once.Do(func() { held = true }); held {
				close(running)
				<-done
			}
			g.SetValue(handler.Int(1))
			return nil
		}}
		a := &app.App{
			ID: 1, Name: "app", Topics: []*app.Topic{{ID: fuzzTopic, Name: "out"}}, Tables: []*app.Table{{ID: fuzzTable, Name: "t", KeyType: app.KeyString}},
			Actions: []*app.Action{{ID: fuzzAction, Table: "t", Name: "on", Method: "on", Type: app.TypeGo, Timeout: time.Minute}},
		}
		db, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem(), MemTableSize: 64 << 10})
		must(err)
		defer db.Close()
		log, quiet := &soleLog{t: t, db: db, ledger: ledger.New()}, slog.New(slog.DiscardHandler)
		must(log.ledger.Load(db))
		runner, err := link.InProcess(a, actions.Program(), quiet, 0)
		must(err)
		defer runner.Close()
		config := Config{
			App: a, Shard: log, Ledger: log.ledger, Shards: 1, Links: []*link.Link{runner},
			Clock: func() int64 { return 1000 }, Virtual: true, Metrics: new(Metrics), Logger: quiet,
		}
		d, err := Start(t.Context(), config)
		must(err)
		go d.Submit(t.Context(), &Request{Receipt: "r", Table: fuzzTable, Parts: []Part{{Key: "k", Message: first}}}) //nolint:errcheck // any outcome will do
		<-running
		must(d.post(t.Context(), func() {
			session := d.runners[0].session
			d.receive(link.Delivery{Session: session, Frame: append(wire.NewFrame(wire.FrameType(kind), session.ID, 0), body...)})
		}))
		d.Stop()

		d, err = Start(t.Context(), config)
		must(err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, _ = d.Wait(ctx, 0, Impatient)
		d.Stop()
		must(WalkDead(db, a.ID, 0, func(*DeadLetter) bool { return true }))
	})
}
