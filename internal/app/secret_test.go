package app_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/app"
)

func lookupSecret(name string) (string, bool) {
	secret, ok := map[string]string{"PORT": "80", "EMPTY": "", "ODD": `hush","x":"${PORT}\`, "RAW": "hush\xff"}[name]
	return secret, ok
}

func TestResolveText(t *testing.T) {
	got, err := app.ResolveText("$5 h:${PORT}${EMPTY}/$${PORT}", lookupSecret)
	if want := "$5 h:80/${PORT}"; got != want || err != nil {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
	for text, want := range map[string]string{
		"${ODD}${A}${B}": "${B} is not set", "${RAW}": "${RAW} is not UTF-8", "${PORT:-1}": "a secret is written ${NAME}",
	} {
		got, err := app.ResolveText(text, lookupSecret)
		if got != "" || err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s gave %q and %v, want %s", text, got, err, want)
		}
	}
}

func TestWithSecrets(t *testing.T) {
	const config = `{"${PORT}" :1.10,"z":["${PORT}",{"a\"":"${ODD}"}]}`
	stored := &app.App{Actions: []*app.Action{{Table: "t", Name: "do", Config: json.RawMessage(config)}, {}}}
	resolved, err := stored.WithSecrets(lookupSecret)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := string(resolved.Actions[0].Config), `{"${PORT}" :1.10,"z":["80",{"a\"":"hush\",\"x\":\"${PORT}\\"}]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if string(stored.Actions[0].Config) != config || resolved.Actions[1].Config != nil {
		t.Errorf("the original became %s, and no config became %q", stored.Actions[0].Config, resolved.Actions[1].Config)
	}
	_, err = stored.WithSecrets(func(string) (string, bool) { return "", false })
	if err == nil || !strings.HasPrefix(err.Error(), "config of t.do: ${PORT} is not set") {
		t.Errorf("got %v", err)
	}
}
