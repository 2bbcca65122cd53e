package app

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

var (
	// secretMark matches the escape $${, a whole ${NAME}, or a ${ that begins neither.
	secretMark = regexp.MustCompile(`\$\$\{|\$\{(?:[A-Za-z_]\w*\})?`)
	// jsonString matches a string in valid JSON, and the colon after it if it is an object's key.
	jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"(?:\s*:)?`)
)

// ResolveText replaces each ${NAME} in text with what lookup gives for NAME, and $${ with ${.
// A value is never searched for further names, and never appears in an error.
func ResolveText(text string, lookup func(string) (string, bool)) (string, error) {
	var errs []error
	resolved := secretMark.ReplaceAllStringFunc(text, func(mark string) string {
		secret, err := resolveMark(mark, lookup)
		errs = append(errs, err)
		return secret
	})
	if err := errors.Join(errs...); err != nil {
		return "", err
	}
	return resolved, nil
}

func resolveMark(mark string, lookup func(string) (string, bool)) (string, error) {
	switch mark {
	case "$${":
		return "${", nil
	case "${":
		return "", errors.New("a secret is written ${NAME}, with only letters, digits and _ in NAME; for a plain ${ write $${")
	}
	name := mark[2 : len(mark)-1]
	secret, ok := lookup(name)
	switch {
	case !ok:
		return "", fmt.Errorf("%s is not set; set %s in the server's environment", mark, name)
	case !utf8.ValidString(secret):
		return "", fmt.Errorf("%s is not UTF-8 text; encode it, as base64 for example", mark)
	}
	return secret, nil
}

// WithSecrets returns a copy of a in which the strings of each action's config are resolved by
// ResolveText. The copy must never be stored or shown. It shares with a the parts that hold no secrets.
func (a *App) WithSecrets(lookup func(string) (string, bool)) (*App, error) {
	resolved := *a
	resolved.Actions = make([]*Action, len(a.Actions))
	var errs []error
	for i, original := range a.Actions {
		action := *original
		var err error
		if action.Config, err = resolveJSON(action.Config, lookup); err != nil {
			errs = append(errs, fmt.Errorf("config of %s.%s: %w", action.Table, action.Name, err))
		}
		resolved.Actions[i] = &action
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return &resolved, nil
}

// resolveJSON rewrites string values in place, so that numbers and the order of keys stay as written.
func resolveJSON(config json.RawMessage, lookup func(string) (string, bool)) (json.RawMessage, error) {
	var errs []error
	resolved := jsonString.ReplaceAllFunc(config, func(token []byte) []byte {
		var text string
		if isKey := json.Unmarshal(token, &text) != nil; isKey || !strings.Contains(text, "${") {
			return token
		}
		text, err := ResolveText(text, lookup)
		errs = append(errs, err)
		quoted, _ := json.Marshal(text) // a string always encodes
		return quoted
	})
	return resolved, errors.Join(errs...)
}
