package test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/server"
)

// An app must behave alike wherever it runs, so the tests that use a bed can be run on a cluster too.
var nodes = flag.Int("nodes", 1, "run each bed's app on a cluster of this many nodes, and each rig on several shards")

func TestMain(m *testing.M) { testbed.Main(m) }

// appName is the name of every test's app. Their definitions leave it out.
const appName = "app"

func appFile(definition string) []byte { return []byte("app_name: " + appName + "\n" + definition) }

var quiet = slog.New(slog.DiscardHandler)

// bed is an embedded server with one app, and a client of it.
type bed struct {
	t      *testing.T
	ctx    context.Context
	config server.Config
	server *server.Server
	client *client.Client
	others []*server.Server // of its cluster
}

// start runs an app with its actions linked in, or with none, on its plugins.
func start(t *testing.T, definition string, actions handler.Actions) *bed {
	t.Helper()
	return startWith(t, definition, server.Config{Actions: actions, Logger: quiet})
}

func startWith(t *testing.T, definition string, config server.Config) *bed {
	t.Helper()
	config.Data, config.Listen, config.HTTP = t.TempDir(), "127.0.0.1:0", "127.0.0.1:0"
	b := &bed{t: t, ctx: testbed.Context(t), config: config}
	if *nodes > 1 {
		b.config.Peer, b.config.Shards, b.config.AdminToken = "127.0.0.1:0", 5, auth.NewSecret()
	}
	b.open()
	t.Cleanup(b.close)
	check(t, b.deploy(definition))
	return b
}

// alone skips a test that is about one server, if beds are clusters.
func alone(t *testing.T) {
	if *nodes > 1 {
		t.Skip("this test is for a lone server")
	}
}

func (b *bed) open() {
	b.t.Helper()
	var err error
	b.server, err = server.Start(b.config)
	check(b.t, err)
	b.client, err = b.server.Client()
	check(b.t, err)
	if *nodes == 1 {
		return
	}
	b.config.Peer, b.others = b.server.PeerAddr(), nil
	for i := range *nodes - 1 {
		config := b.config
		config.Data, config.Peer, config.Join = filepath.Join(config.Data, fmt.Sprint("node", i)), "127.0.0.1:0", b.server.Addr()
		other, err := server.Start(config)
		check(b.t, err)
		b.others = append(b.others, other)
	}
	testbed.Eventually(b.t, "the cluster to settle", func() bool {
		cluster, err := b.client.Cluster(b.ctx)
		return err == nil && cluster.Settled()
	})
}

func (b *bed) close() {
	b.t.Helper()
	check(b.t, errors.Join(b.client.Close(b.ctx), b.server.Close()))
	for _, other := range b.others {
		check(b.t, other.Close())
	}
}

func (b *bed) restart() {
	b.t.Helper()
	b.close()
	b.open()
}

func (b *bed) deploy(definition string, drop ...string) error {
	_, err := b.server.DeploySource(b.ctx, "app.yaml", appFile(definition), drop...)
	return err
}

func (b *bed) table(name string) *client.Table { return b.client.Table(appName, name) }
func (b *bed) topic(name string) *client.Topic { return b.client.Topic(appName, name) }

// append stores an event for each payload, all with one key.
func (b *bed) append(topic, key string, payloads ...client.Value) {
	b.t.Helper()
	check(b.t, b.topic(topic).Append(b.ctx, eventsOf(key, payloads...)...))
}

func eventsOf(key string, payloads ...client.Value) []client.Event {
	events := make([]client.Event, len(payloads))
	for i, payload := range payloads {
		events[i] = client.Event{Key: key, Payload: payload}
	}
	return events
}

func (b *bed) invoke(table, key, action string, payload client.Value, options ...client.InvokeOption) client.Value {
	b.t.Helper()
	reply, err := b.table(table).Invoke(b.ctx, key, action, payload, options...)
	check(b.t, err)
	return reply
}

func (b *bed) wait() {
	b.t.Helper()
	check(b.t, b.client.Wait(b.ctx, appName))
}

func (b *bed) settle() client.Settled {
	b.t.Helper()
	settled, err := b.client.Settle(b.ctx, appName)
	check(b.t, err)
	return settled
}

func (b *bed) status() client.Status {
	b.t.Helper()
	status, err := b.client.Status(b.ctx, appName)
	check(b.t, err)
	return status
}

// grains shows a table as key=value pairs.
func (b *bed) grains(table string) string {
	b.t.Helper()
	return show(testbed.Collect(b.t, b.table(table).Scan(b.ctx, client.Range{})), func(e client.Entry) string { return e.Key + "=" + plain(e.Value) })
}

// log shows the list that note appends to, which is empty if there is no such grain.
func (b *bed) log(table, key string) string {
	b.t.Helper()
	if _, err := b.table(table).Get(b.ctx, key); errors.Is(err, client.ErrNotFound) {
		return ""
	}
	return show(testbed.Collect(b.t, b.table(table).ListRange(b.ctx, key, "log", 0)), func(i client.Item) string { return plain(i.Value) })
}

func (b *bed) events(topic string) []client.LoggedEvent {
	b.t.Helper()
	return testbed.Collect(b.t, b.topic(topic).Read(b.ctx, client.Oldest()))
}

func (b *bed) dead() []client.DeadLetter {
	b.t.Helper()
	return testbed.Collect(b.t, b.client.DeadLetters(b.ctx, appName))
}

// note is the action that appends its payload to the grain's log.
func note(g *handler.Grain, m handler.Message) error {
	g.List("log").Append(m.Payload)
	return nil
}

// act makes an action of a function that cannot fail.
func act(f func(g *handler.Grain, m handler.Message)) handler.Action {
	return func(g *handler.Grain, m handler.Message) error { f(g, m); return nil }
}

var none client.Value

func texts(words string) (values []client.Value) {
	for word := range strings.FieldsSeq(words) {
		values = append(values, client.Text(word))
	}
	return values
}

// plain shows text as it is, and any other value as JSON.
func plain(v client.Value) string {
	if v.Kind() == handler.KindText {
		return v.Text()
	}
	return v.String()
}

func show[T any](items []T, one func(T) string) string {
	shown := make([]string, len(items))
	for i, item := range items {
		shown[i] = one(item)
	}
	return strings.Join(shown, " ")
}

var check = testbed.Check

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %.2000s\nwant %.2000s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Fatalf("%q lacks %q", got, part)
		}
	}
}

func wantError(t *testing.T, err, want error, parts ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("the error is %v, want %v", err, want)
	}
	wantText(t, err.Error(), parts...)
}
