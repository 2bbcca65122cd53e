package appfile

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/grainmill/grainmill/internal/app"
)

const maxName = 128

// namePattern admits only what needs no escaping in a URL, a file name or a command.
var namePattern = regexp.MustCompile(`^\w([\w.-]*\w)?$`)

// text reads any scalar as it is written. It is empty only if n is absent or wrong.
func (n node) text() string {
	switch {
	case !n.exists():
	case !n.isScalar():
		n.fail("%s must be a single value, not a list or a map; write it after the colon, in quotes if it holds brackets", n.key)
	case strings.TrimSpace(n.yaml.Value) == "":
		n.fail("%s is blank; give it a value or remove it", n.key)
	default:
		return n.yaml.Value
	}
	return ""
}

func (n node) name() string {
	name := n.text()
	if len(name) > maxName {
		n.fail("%s is %d bytes long; shorten it to %d", n.key, len(name), maxName)
		return ""
	}
	if name != "" && !namePattern.MatchString(name) {
		n.fail("%s %q is not a valid name; use A-Z, a-z, 0-9 and _, with - or . only between them", n.key, name)
	}
	return name
}

// oneOf reads one of the choices, which are in lower case, written in any case.
func (n node) oneOf(choices ...string) string {
	text := n.text()
	if choice := strings.ToLower(text); text == "" || slices.Contains(choices, choice) {
		return choice
	}
	n.fail("%s cannot be %.80q; write %s", n.key, text, strings.Join(choices, " or "))
	return ""
}

// keyType is empty if n is wrong, so that the mistake is not reported again as a mismatch.
func (n node) keyType() app.KeyType {
	if !n.exists() {
		return app.KeyString
	}
	return app.KeyType(n.oneOf(string(app.KeyString), string(app.KeyLong), string(app.KeyBytes)))
}

// flag reads a boolean, or returns otherwise.
func (n node) flag(otherwise bool) bool {
	switch text := n.text(); strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
		return false
	case "":
	default:
		n.fail("%s cannot be %.80q; write true or false", n.key, text)
	}
	return otherwise
}

// count reads a whole number above zero.
func (n node) count() int {
	text := n.text()
	count, err := strconv.ParseInt(text, 10, 32)
	if text != "" && (err != nil || count < 1) {
		n.fail("%s cannot be %.80q; write a whole number from 1 up, or remove it", n.key, text)
		return 0
	}
	return int(count)
}

// start reads where a new subscription begins.
func (n node) start() (app.Start, time.Time) {
	text := n.text()
	switch start := app.Start(strings.ToLower(text)); start {
	case app.StartUnset, app.StartOldest, app.StartNow:
		return start, time.Time{}
	}
	// Fewer digits are Unix seconds or a year, which as milliseconds would repeat all history.
	if ms, err := strconv.ParseUint(text, 10, 63); err == nil && (len(text) == 12 || len(text) == 13) {
		return app.StartAtTime, time.UnixMilli(int64(ms)).UTC()
	}
	if t, ok := ParseTime(text); ok && t.Year() >= 1970 && t.Year() < 9999 {
		return app.StartAtTime, t.UTC()
	}
	n.fail("%s cannot be %.80q; write %s", n.key, text, cmp.Or(startSynonyms[strings.ToLower(text)],
		"oldest, now, a time with its zone such as 2026-03-01T08:00:00Z, a date, or Unix milliseconds"))
	return app.StartUnset, time.Time{}
}

// ParseTime reads a time with its zone, or a date as its midnight in UTC.
func ParseTime(text string) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// startSynonyms translates Kafka's words.
var startSynonyms = map[string]string{"earliest": "oldest", "latest": "now"}

// secretText is text that may hold ${NAME}.
func (n node) secretText() string {
	if n.text() == "" {
		return ""
	}
	return n.textWithSecrets()
}

// textWithSecrets returns a scalar as written, after checking the form of each ${NAME} in it.
func (n node) textWithSecrets() string {
	if _, err := app.ResolveText(n.yaml.Value, func(string) (string, bool) { return "", true }); err != nil {
		first, _, _ := strings.Cut(err.Error(), "\n")
		n.fail("%s", first)
	}
	return n.yaml.Value
}
