package client_test

import (
	"strings"
	"testing"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/testbed/demo"
)

func TestBlockedGrainsAndDeadLetters(t *testing.T) {
	ctx, _, c := start(t)
	jobs, counters := c.Topic("demo", "jobs"), c.Table("demo", "counters")
	for key, job := range map[string]map[string]string{"stuck": {"fail": "broken"}, "refused": {"reject": "no funds"}, "fine": {}} {
		check(t, jobs.AppendAsync(ctx, client.Event{Key: key, Payload: client.JSON(job)}))
	}
	err := c.Wait(ctx, "demo") // which flushes
	wantError(t, err, client.ErrBlocked, `counters "stuck" in work: broken`)
	wantError(t, err, client.ErrDeadLetters, "")
	status, err := c.Status(ctx, "demo")
	if err != nil || status.BlockedCount != 1 || status.Blocked[0].Attempts < 1 || status.DeadCount != 1 || status.Counters["additions"] != 1 || len(status.Subscriptions) != 2 {
		t.Fatalf("the status is %+v, %v", status, err)
	}

	check(t, counters.SetAside(ctx, "stuck"))
	ids := map[string]string{}
	for _, letter := range collect(t, c.DeadLetters(ctx, "demo")) {
		ids[letter.Key] = letter.ID
		if letter.Table != "counters" || letter.Action != "work" || letter.Key == "refused" && (letter.Payload.String() != `{"reject":"no funds"}` || !strings.Contains(letter.Error, "no funds")) {
			t.Errorf("listed %+v", letter)
		}
	}
	_, err = c.DropDead(ctx, "demo", client.DeadSelection{})
	wantError(t, err, client.ErrInvalid, "")
	if n, err := c.DropDead(ctx, "demo", client.DeadSelection{IDs: []string{ids["refused"]}}); n != 1 || err != nil {
		t.Fatalf("dropped %d, %v", n, err)
	}
	check(t, c.Table("demo", "plain").Put(ctx, "fixed", client.Int(1)))
	if n, err := c.RetryDead(ctx, "demo", client.DeadSelection{All: true}); n != 1 || err != nil {
		t.Fatalf("retried %d, %v", n, err)
	}
	check(t, c.Wait(ctx, "demo"))
	if got := keys(t, counters.Scan(ctx, client.Range{})); got != "fine,stuck" {
		t.Fatalf("the grains are %s", got)
	}
}

func TestDeployAndRemove(t *testing.T) {
	s := testbed.Start(t, "serve")
	ctx, c, stranger := testbed.Context(t), s.Client(), testbed.Dial(t, s.Addr)
	d := client.Deployment{Name: "app.yaml", Source: []byte(demo.YAML)}
	_, err := c.Deploy(ctx, d)
	wantError(t, err, client.ErrInvalid, "no binary was sent for plugin ./plugin")

	d.Binaries = []string{testbed.Build(t, "../internal/testbed/demo/plugin")}
	_, err = stranger.Deploy(ctx, d)
	wantError(t, err, client.ErrDenied, "admin.token")
	if a, err := c.Deploy(ctx, d); err != nil || a.Name != "demo" || a.Version != 1 || len(a.Tables) != 4 {
		t.Fatalf("deployed %+v, %v", a, err)
	}
	if reply, err := stranger.Table("demo", "counters").Invoke(ctx, "a", "add", addition(2)); err != nil || reply.Int() != 2 {
		t.Fatalf("add gave %v, %v", reply, err)
	}

	wantError(t, stranger.Remove(ctx, "demo"), client.ErrDenied, "")
	check(t, c.Remove(ctx, "demo"))
	_, err = c.App(ctx, "demo")
	wantError(t, err, client.ErrNotFound, "demo")
}
