package appfile_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/testbed"
)

func aliasBomb() string {
	source := "app_name: a\nx-0: &a0 {k: v}\n"
	for i := range 40 {
		source += fmt.Sprintf("x-%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
	}
	return source
}

func TestMistakes(t *testing.T) {
	longTable := func(source string) string {
		return strings.Replace(source, "- table_name: t", "- key_type: long\n  table_name: t", 1)
	}
	// Each case lists a pattern for every line of its error.
	for _, c := range [][]string{
		{"", `1: the file is empty`},
		{strings.Repeat("#", limit.AppFile+1), `1: the file is over the limit`},
		{aliasBomb(), `\d+: with its aliases written out`},
		{"app_name: a\nx-a: &a [*a]", `2: nesting is deeper`},
		{"app_name: a\n---\napp_name: b", `3: a second YAML document`},
		{"- a", `1: the file must describe an app`},
		{"app_name: a\ntopics:\n\t- topic_name: t\n", `3: invalid YAML.*indent with spaces`},
		{"app_name: a\ntopics:\n  - topic_name: t\n    key_name: k\n   key_type: long\n\n", `5: invalid YAML.*line it up`},
		{"app_name: \"a\n\nplugins: []\n", `1: invalid YAML.*close the quote`},
		{"app_name: a\n\n# caf\xe9 au lait\nplugins: []\n", `3: invalid YAML.*save the file as UTF-8`},
		{"app_name: a\n\nplugins: *p\n\n", `3: invalid YAML.*define it above`},
		{"app_name:\u00a0a\nplugins: []\n", `2: invalid YAML.*no-break space on line 1`},
		{withAction("config: {a: ${A}}", ""), `9: invalid YAML.*quote any \$\{NAME\}`},

		{"plugins: []", `1: an app needs app_name`},
		{"app_name:", `1: app_name has no value`},
		{"appName: a", `1: unknown key "appName" in an app; did you mean app_name`},
		{"name: a", `1: unknown key "name" in an app; did you mean app_name`},
		{"app_name: a\ncolour: red", `2: unknown key "colour".*one of app_name, description, package_id, plugins, topics, tables`},
		{"app_name: a\napp_name: b", `2: key "app_name" is already set on line 1`},
		{"app_name: ../a", `1: app_name "../a" is not a valid name`},
		{"app_name: [a]", `1: app_name must be a single value`},
		{"app_name: a\nplugins: [./p, p, a.jar]", `2: plugin "p" is already declared`, `2: "a.jar" is a Java archive`},
		{"app_name: a\ntopics:\n  topic_name: t", `2: topics must be a list`},
		{"app_name: a\ntopics:\n- t\n-", `3: an item of topics must describe a topic`, `4: an item of topics is empty`},
		{withTopic("\n- topic_name: t"), `5: topic "t" is already declared on line 3`},
		{withTopic("key_type: int"), `4: key_type cannot be "int"; write string or long or bytes`},
		{withTopic("retention: 7"), `4: retention cannot be "7"`},
		{withTopic("retention: 10M"), `4: retention cannot be "10M"`},
		{withTopic("retention: {age: 7, size: 0GB}"), `4: age cannot be "7"`, `4: size cannot be "0GB"`},
		{withAction("timeout: 0"), `9: timeout cannot be "0"`},
		{withAction("timeout: 99999w"), `9: timeout cannot be`},
		{withAction("timeuot: 1"), `9: .*did you mean timeout`},
		{withAction("max_attempts: 0", "internal: maybe"), `9: max_attempts cannot be`, `10: internal cannot be`},
		{withAction("config: {zip: 01234, n: .nan, s: !env A}"), `9: 01234 could be`, `9: ".nan" is not a number`, `9: the YAML tag !env`},
		{withAction("config:", "  url: ${A:-b}"), `10: a secret is written`},
		{withAction("error_sink_topic: errors"), `9: topic "errors" is not declared; add it`},
		{withAction("error_sink_topic: evnets"), `9: .*did you mean events`},
		{withAction("\n    - action_name: do"), `10: action "do" is already declared on line 8`},
		{withAction("\n    - action_name: a.b"), `10: action_name "a.b" holds a period`},
		{withSubscription("start: earliest"), `9: start cannot be "earliest"; write oldest$`},
		{withSubscription("start: 1772323200"), `9: start cannot be`},
		{withSubscription("start: 2026-03-01T08:00:00"), `9: .*a time with its zone`},
		{withSubscription("}, {subscription_name: s"), `9: subscription "s" is already declared`, `9: a subscription needs topic_name`},
		{withSubscription("") + "\n      error_sink_topic: events", `9: action do subscribes to its own error_sink_topic`},
		{longTable(withSubscription("topic_key: k")), `10: topic events has string keys, which table t cannot take as its long keys`},
		{strings.Replace(withAction("error_sink_topic: events"), "key_name: k", "key_type: long", 1), `9: topic events has long keys, so it cannot take`},
		{
			"jars: [a.jar]\n" + strings.Replace(withAction(), "name: H", "type: java", 1),
			"1: jars is not supported.*write `plugins: ", "7: type java is not supported.*write `type: go`",
		},
	} {
		source, want := c[0], `(?m)\Aapp.yaml:`+strings.Join(c[1:], `.*\napp.yaml:`)+`.*\z`
		_, err := appfile.Parse("app.yaml", []byte(source))
		if fault.ClassOf(err) != fault.Invalid || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("%.300s\ngot  %v\nwant %s", source, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(testbed.Must(os.ReadFile(examplePath)))
	f.Add([]byte(withAction("config: {a: &a [1., 0x1, !!int 1, ~], b: {<<: {c: *a}}}")))
	f.Add([]byte(withSubscription("start: 2026-03-01")))
	located := regexp.MustCompile(`^f:[1-9]\d*: `)
	f.Fuzz(func(t *testing.T, source []byte) {
		a, err := appfile.Parse("f", source)
		if err != nil && !located.MatchString(err.Error()) {
			t.Fatalf("no line in %v", err)
		}
		if _, err := json.Marshal(a); err != nil {
			t.Fatalf("the catalogue could not store it: %v", err)
		}
	})
}
