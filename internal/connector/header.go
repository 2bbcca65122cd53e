package connector

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/connector/mapper"
	"github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/schema"
)

// Headers makes the headers of a sink's messages.
type Headers struct {
	outer, grpc bool
	names       []string
	values      []*mapper.Template // by name
	lists       []*mapper.Template // each gives text for ParseHeaders
}

var (
	httpName     = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	metadataName = regexp.MustCompile(`^[\w.-]+$`)
	// transportName matches the headers that frame a request, which an app must leave alone.
	transportName = regexp.MustCompile(`(?i)^(content-length|transfer-encoding|connection|upgrade|te|trailer|idempotency-keys?)$`)
	grpcName      = regexp.MustCompile(`(?i)^(grpc-.*|content-type|user-agent|host)$`)
	// credentialName matches the headers that are never stored or shown.
	credentialName = regexp.MustCompile(`(?i)authorization|cookie|token|secret|passw|credential|\b(auth|jwt)\b|(api|access|private|subscription).?key`)
)

// IsCredential reports whether a header's name suggests that its value is a secret.
func IsCredential(name string) bool { return credentialName.MatchString(name) }

func (h *Headers) checkName(name string) error {
	switch {
	case !h.outer && name == service.MessageID:
		return fmt.Errorf("a header named %s would make Siddhi lose the call; use another name", name)
	case transportName.MatchString(name) || h.grpc && grpcName.MatchString(name):
		return fmt.Errorf("the sink sets header %s itself; remove it", name)
	case h.outer && (!httpName.MatchString(name) || h.grpc && !metadataName.MatchString(name)):
		return fmt.Errorf("%.80q cannot name a header; use letters, digits, - and _", name)
	}
	return nil
}

func (h *Headers) add(spec app.Headers, s schema.Schema) error {
	if spec.Field != "" {
		list, err := mapper.ParseTemplate("{{"+spec.Field+"}}", s)
		if err != nil {
			return fmt.Errorf("headers: %w", err)
		}
		h.lists = append(h.lists, list)
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Templates)) {
		if err := h.checkName(name); err != nil {
			return err
		}
		t, err := mapper.ParseTemplate(spec.Templates[name], s)
		if err != nil {
			return fmt.Errorf("header %s: %w", name, err)
		}
		h.names, h.values = append(h.names, name), append(h.values, t)
	}
	return nil
}

func (h *Headers) fields() (names []string) {
	for _, t := range slices.Concat(h.values, h.lists) {
		names = append(names, t.Fields()...)
	}
	return names
}

// Static reports whether all events get the same headers.
func (h *Headers) Static() bool { return len(h.fields()) == 0 }

// Resolve fills in the secrets.
func (h *Headers) Resolve(secrets *Secrets) error {
	for i, t := range h.values {
		if err := t.Rewrite(secrets.Resolve); err != nil {
			return fmt.Errorf("header %s: %w", h.names[i], err)
		}
	}
	return nil
}

// For returns the headers of an event.
func (h *Headers) For(e *mapper.Event) (headers service.Headers, _ error) {
	headers = make(service.Headers, 0, len(h.names)+2)
	for _, list := range h.lists {
		text, err := list.Text(e)
		if err != nil {
			return nil, err
		}
		if text == "null" {
			continue
		}
		listed, err := ParseHeaders(text)
		for i := 0; i < len(listed) && err == nil; i++ {
			err = h.checkName(listed[i].Name)
		}
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", list.Fields()[0], err)
		}
		headers = append(headers, listed...)
	}
	for i, t := range h.values {
		text, err := t.Text(e)
		if err != nil {
			return nil, err
		}
		headers = append(headers, service.Header{Name: h.names[i], Value: text})
	}
	for i, header := range headers {
		if h.outer && (!h.grpc || !strings.HasSuffix(header.Name, "-bin")) {
			headers[i].Value = escape(header.Value, h.grpc)
		}
	}
	return headers, nil
}

// escape writes as %XX what a header cannot carry: control characters, and in gRPC all but ASCII.
func escape(text string, asciiOnly bool) string {
	var b strings.Builder
	for _, c := range []byte(text) {
		if c < ' ' || c == 0x7f || c > 0x7f && asciiOnly {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}

var listedHeader = regexp.MustCompile(`^\s*(?s:'(.*?)'\s*(?:,|$)|([^,]*),?)`)

// ParseHeaders reads Siddhi's 'k1:v1','k2:v2', whose quotes are optional. Its error does not repeat the text.
func ParseHeaders(text string) (headers service.Headers, _ error) {
	for strings.TrimSpace(text) != "" {
		match := listedHeader.FindStringSubmatch(text)
		name, content, ok := strings.Cut(match[1]+match[2], ":")
		if name = strings.TrimSpace(name); !ok || name == "" {
			return nil, fmt.Errorf("header %d is not name:value; write 'name:value','name:value'", len(headers)+1)
		}
		headers, text = append(headers, service.Header{Name: name, Value: strings.TrimSpace(content)}), text[len(match[0]):]
	}
	return headers, nil
}
