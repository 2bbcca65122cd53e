package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/testbed"
)

const talkerYAML = `
app_name: talker
plugins: [%q]
topics: [{topic_name: in, key_name: k}]
tables:
  - table_name: t
    action_handlers:
      - {name: T, type: go, actions: [{action_name: talk, subscriptions: [{subscription_name: s, topic_name: in, topic_key: k}]}]}
sinks: [{sink_name: log, type: log, topic_name: in}]
`

func TestUsersTextCannotForgeALogLine(t *testing.T) {
	t.Parallel()
	app := testbed.WriteFile(t, "app.yaml", fmt.Sprintf(talkerYAML, testbed.Build(t, "./testdata/talker")))
	const forgery = "x\x1b[2K\r\ntime=0 level=ERROR msg=forged\n{\"msg\":\"forged\"}\n"
	for _, c := range []struct {
		format, level string
		wanted        []string
	}{
		{"text", "info", []string{"said.n=1152921504606846976", "trace_id=4bf92f3577b34da6a3ce929d0e0e4736"}},
		{"json", "debug", []string{`"n":1152921504606846976}`, `"msg":"whisper","app":"talker","table":"t"`}},
	} {
		s := testbed.Start(t, "run", app, "--log-format", c.format, "--log-level", c.level)
		event := client.Event{Key: forgery, Payload: handler.Text(forgery), Headers: map[string]string{"traceparent": "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"}}
		if _, err := s.Client().Topic("talker", "in").AppendBatch(testbed.Context(t), "", []client.Event{event}); err != nil {
			t.Fatal(err)
		}
		for _, text := range append(c.wanted, "printed", "will be retried", "topic") {
			s.AwaitOutput(text)
		}
		log := s.Stderr() + s.Run("", "wait", "talker").Stderr
		if c.format == "json" {
			s.Stop()
			log = s.Stderr()
		}
		for line := range strings.Lines(log) {
			own := strings.HasPrefix(line, "time=2") || strings.HasPrefix(line, "grainmill: ")
			if c.format == "json" {
				own = strings.HasPrefix(line, `{"time":`) && json.Valid([]byte(line))
			}
			if !own || strings.ContainsAny(line, "\x1b\r") || c.level == "info" && strings.Contains(line, "whisper") {
				t.Errorf("the %s log has the line %q", c.format, line)
			}
		}
	}
}
