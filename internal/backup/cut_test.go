package backup_test

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/server"
)

const relayApp = `
app_name: relay
tables:
  - table_name: runners
    action_handlers: [{name: Relay, type: go, actions: [{action_name: pass}]}]
`

// Batons go from shard to shard without rest, so shards that were copied a few commits apart would disagree.
// Where the race is over, each runner keeps the batons that reach it.
func TestNoMessageInFlightIsLostOrDoubled(t *testing.T) {
	t.Parallel()
	const batons, backups = 64, 4
	runners := numbered(batons)
	start := func(dir string, over bool, passes *atomic.Int64) (*server.Server, *client.Client) {
		s, err := server.Start(server.Config{
			Data: dir, Shards: 8, Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", AdminToken: adminToken, Logger: slog.New(slog.DiscardHandler),
			Actions: handler.Actions{"pass": func(g *handler.Grain, _ handler.Message) error {
				if passes.Add(1); over {
					g.SetValue(handler.Int(g.Value().Int() + 1))
				} else {
					g.Send("runners", runners[(slices.Index(runners, g.Key())+1)%batons], "pass", handler.Value{})
				}
				return nil
			}},
		})
		check(t, err)
		t.Cleanup(func() { check(t, s.Close()) })
		return s, testbed.Dial(t, s.Addr(), client.WithToken(adminToken))
	}
	var passes atomic.Int64
	s, c := start(newDir(t), false, &passes)
	ctx := testbed.Context(t)
	_, err := s.DeploySource(ctx, "app.yaml", []byte(relayApp))
	check(t, err)
	for _, runner := range runners {
		_, err := c.Table("relay", "runners").Invoke(ctx, runner, "pass", client.Value{})
		check(t, err)
	}
	files := make([]bytes.Buffer, backups)
	for i := range files {
		enough := passes.Load() + batons
		testbed.Eventually(t, "passes", func() bool { return passes.Load() >= enough })
		_, err := c.Backup(ctx, &files[i], nil)
		check(t, err)
	}
	check(t, s.Close())

	for i, file := range files {
		dir := newDir(t)
		check(t, restore(t, file.Bytes(), dir))
		s, c := start(dir, true, &passes)
		if kept := keptBatons(ctx, t, c); kept != batons {
			t.Errorf("backup %d has %d batons", i, kept)
		}
		check(t, s.Close())
	}
}

func keptBatons(ctx context.Context, t *testing.T, c *client.Client) (kept int64) {
	check(t, c.Wait(ctx, "relay"))
	for runner, err := range c.Table("relay", "runners").Scan(ctx, client.Range{}) {
		check(t, err)
		kept += runner.Value.Int()
	}
	return kept
}
