package appfile_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/grainmill/grainmill/internal/app"
)

// withAction is an app whose one action has the given keys, which begin on line 9.
func withAction(keys ...string) string {
	return `app_name: a
topics: [{topic_name: events, key_name: k}]
tables:
- table_name: t
  action_handlers:
  - name: H
    actions:
    - action_name: do
      ` + strings.Join(keys, "\n      ")
}

func withTopic(keys string) string { return "app_name: a\ntopics:\n- topic_name: t\n  " + keys }

func withSubscription(keys string) string {
	return withAction("subscriptions: [{subscription_name: s, topic_name: events, " + keys + "}]")
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"45": 45 * time.Second, "0.25": 250 * time.Millisecond, `"10"`: 10 * time.Second, "": app.DefaultTimeout,
		"1w2d": 9 * day, "1.5d": 36 * time.Hour, "2 Minutes": 2 * time.Minute,
	} {
		if got := parse(t, withAction("timeout: "+text)).Actions[0].Timeout; got != want {
			t.Errorf("%s is %v, want %v", text, got, want)
		}
	}
	rapid.Check(t, func(rt *rapid.T) {
		want := time.Duration(rapid.Int64Min(1e6).Draw(rt, "ns"))
		if got := parse(t, withAction("timeout: "+want.String())).Actions[0].Timeout; got != want {
			rt.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestRetention(t *testing.T) {
	for text, want := range map[string]string{
		"10m": "10m0s 0", "10MB": "0s 10000000", "1.5 GiB": "0s 1610612736", "{size: 1kb}": "0s 1000", "": "0s 0",
	} {
		topic := parse(t, withTopic("retention: "+text)).Topics[0]
		if got := fmt.Sprint(topic.RetentionAge, topic.RetentionBytes); got != want {
			t.Errorf("%s is %s, want %s", text, got, want)
		}
	}
}

func TestStart(t *testing.T) {
	want := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	for _, text := range []string{"2026-03-01", "2026-03-01T02:00:00+02:00", "2026-03-01 00:00:00Z", "1772323200000"} {
		if sub := parse(t, withSubscription("start: "+text)).Subscriptions[0]; sub.Start != app.StartAtTime || !sub.StartTime.Equal(want) {
			t.Errorf("%s is %s %v", text, sub.Start, sub.StartTime)
		}
	}
}

func TestConfig(t *testing.T) {
	for text, want := range map[string]string{
		"[123456789012345678901234567890, 0.1000000000000000000001, 1.0, 1e3]": "[123456789012345678901234567890,0.1000000000000000000001,1.0,1e3]",
		"[0x1F, 0o17, +1_000, -.5, 2., 0]":                                     "[31,15,1000,-0.5,2.0,0]",
		`[no, TRUE, ~, "007", 2026-03-01, '<"${A}">']`:                         `["no",true,null,"007","2026-03-01","<\"${A}\">"]`,
		"{z: &z {b: 1, a: 2}, 7: {<<: *z, a: 3}, e: {}}":                       `{"z":{"b":1,"a":2},"7":{"a":3,"b":1},"e":{}}`,
	} {
		if got := parse(t, withAction("config: "+text)).Actions[0].Config; string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnchors(t *testing.T) {
	a := parse(t, `app_name: a
x-long: &long {key_type: long, ttl: 1d}
x-short: &short {ttl: 1h}
tables:
- {<<: *long, table_name: one}
- {<<: [*short, *long], table_name: two}
- {ttl: 1m, <<: *long, table_name: three}`)
	wantApp(t, a, &app.App{Name: "a", Tables: []*app.Table{
		{Name: "one", KeyType: app.KeyLong, TTL: day},
		{Name: "two", KeyType: app.KeyLong, TTL: time.Hour},
		{Name: "three", KeyType: app.KeyLong, TTL: time.Minute},
	}})
}

func TestRekeyingChangesKeyType(t *testing.T) {
	source := strings.Replace(withSubscription("topic_key: n"), "table_name: t", "table_name: t\n  key_type: long", 1)
	if got := parse(t, source).Subscriptions[0].KeyField; got != "n" {
		t.Errorf("KeyField is %q", got)
	}
}
