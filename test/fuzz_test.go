package test

import (
	"encoding/base64"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/wire"
)

// FuzzClientBytes gives the same bytes to each decoder that a client reaches: as packed events, a position, a
// reply token and a place among dead letters. Each takes them, or blames the request.
func FuzzClientBytes(f *testing.F) {
	actions := handler.Actions{"on": act(func(g *handler.Grain, m handler.Message) { g.ReplyTo(m.Payload.Text(), none) })}
	e, err := engine.Open(engine.Config{FS: vfs.NewMem(), Dir: "data", Shards: 2, Logger: quiet, Linked: actions.Program()})
	if err != nil {
		f.Fatal(err)
	}
	defer e.Close()
	a, err := appfile.Parse("app.yaml", appFile(`
topics: [{topic_name: typed, key_name: id, key_type: long, schema: "id long, s string", retention: 1s}]
tables: [{table_name: t, action_handlers: [{type: go, actions: [{action_name: "on"}]}]}]
`))
	if err == nil {
		a, err = e.Deploy(f.Context(), engine.Deployment{App: a})
	}
	if err != nil {
		f.Fatal(err)
	}
	f.Add(pack("7", handler.JSON(map[string]any{"id": 7, "s": "é"})))
	f.Add([]byte{byte(a.Topics[0].ID), 0, 0})
	f.Add([]byte(wire.GrainCaller(a.Tables[0].ID, "other", "ref")))
	f.Add([]byte(wire.GrainCaller(99, "k", "ref")))
	f.Fuzz(func(t *testing.T, data []byte) {
		ctx, text := t.Context(), base64.RawURLEncoding.EncodeToString(data)
		_, appendErr := e.Append(ctx, appName, "typed", "", data)
		readErr := e.Read(ctx, appName, "typed", engine.Start{Position: text}, false, func(engine.EventPage) error { return nil })
		_, replyErr := e.Invoke(ctx, engine.Call{App: appName, Table: "t", Key: "k", Action: "on", Payload: handler.Text(text)})
		_, deadErr := e.DeadLetters(ctx, appName, string(data), 0)
		for i, err := range []error{appendErr, readErr, replyErr, deadErr} {
			if class := fault.ClassOf(err); err != nil && class != fault.Invalid && class != fault.Rejected && class != fault.Conflict {
				t.Errorf("request %d: %v", i, err)
			}
		}
	})
}
