// Package siddhiapp translates a .siddhi file into the YAML of the equal app.yaml.
//
// Each node that it makes has the line and column of the text that it came from. So the loader of app.yaml
// checks the result as it would any other, and its messages point into the .siddhi file.
package siddhiapp

import (
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/grainmill/grainmill/internal/siddhiql"
)

// Translate returns the app in a .siddhi file, which is named fallback unless it says otherwise. Errors
// are *siddhiql.Error.
func Translate(source, fallback string) (*yaml.Node, error) {
	file, err := siddhiql.ParseFile(source)
	if err != nil {
		return nil, err
	}
	t := &translator{source: source, root: mapping(top), sections: map[string]*yaml.Node{}, streams: map[string]*siddhiql.Stream{}, labels: map[string]bool{}}
	if len(file.Streams) == 0 {
		return nil, top.Errorf("the file defines no stream; begin with: define stream NAME (field type, ...);")
	}
	t.app(file.Annotations, fallback)
	for _, s := range file.Streams {
		t.stream(s)
	}
	t.pair()
	t.protos()
	t.queries(file.Queries)
	return t.root, t.err
}

var top = siddhiql.Pos{Line: 1, Column: 1}

// translator builds one app. It keeps the first error and goes on.
type translator struct {
	source   string
	root     *yaml.Node
	sections map[string]*yaml.Node
	streams  map[string]*siddhiql.Stream
	err      error

	connectors []*connector
	labels     map[string]bool // their names
}

func (t *translator) fail(pos siddhiql.Pos, format string, args ...any) {
	if t.err == nil {
		t.err = pos.Errorf(format, args...)
	}
}

// add appends an item to one of the app's lists.
func (t *translator) add(section string, item *yaml.Node) {
	if t.sections[section] == nil {
		t.sections[section] = list(top)
		set(t.root, section, t.sections[section])
	}
	t.sections[section].Content = append(t.sections[section].Content, item)
}

func (t *translator) app(annotations []*siddhiql.Annotation, fallback string) {
	name, description := scalar(top, ValidName(fallback)), (*yaml.Node)(nil)
	var protos []siddhiql.Element
	for _, a := range annotations {
		switch _, property, _ := strings.Cut(strings.ToLower(a.Name), ":"); property {
		case "name":
			name = scalar(a.Pos, ValidName(t.soleValue(a)))
		case "description":
			description = scalar(a.Pos, t.soleValue(a))
		case "playback": // windows always go by the events' times, never by when they are processed
			if len(a.Elements) > 0 {
				t.fail(a.Elements[0].Pos, "@%s takes no options here; for a clock that follows a field and moves on when idle, import this file and give the topic a time_field and an idle_timeout", a.Name)
			}
		case "protos":
			protos = append(protos, a.Elements...)
		case "statistics": // /metrics is always on
		default:
			t.fail(a.Pos, "@%s is not supported; an app takes @App:name, @App:description, @App:playback and @App:protos", a.Name)
		}
	}
	set(t.root, "app_name", name)
	if description != nil && strings.TrimSpace(description.Value) != "" {
		set(t.root, "description", description)
	}
	for _, e := range protos {
		t.add("protos", scalar(e.Pos, e.Value))
	}
}

func (t *translator) soleValue(a *siddhiql.Annotation) string {
	if len(a.Elements) != 1 || len(a.Nested) > 0 {
		t.fail(a.Pos, "write @%s('text')", a.Name)
		return ""
	}
	return a.Elements[0].Value
}

func (t *translator) stream(s *siddhiql.Stream) {
	topic := mapping(s.Pos)
	if first := t.streams[s.Name]; first == nil {
		t.streams[s.Name] = s
		set(topic, "topic_name", scalar(s.Pos, s.Name))
		set(topic, "schema", scalar(s.Pos, s.Schema.String()))
		t.add("topics", topic)
	} else if first.Schema.String() != s.Schema.String() {
		t.fail(s.Pos, "stream %s is defined on line %d with other fields", s.Name, first.Line)
	}
	for _, a := range s.Annotations {
		switch {
		case a.Is("Import", "Export"): // any topic can be appended to and read
			topic.HeadComment = strings.TrimSpace(topic.HeadComment + " @" + a.Name + "(" + strings.Join(strings.Fields(t.soleValue(a)), " ") + ")")
		case a.Is("async"): // every topic is
		case a.Is("source", "sink"):
			t.connector(s, a)
		default:
			t.fail(a.Pos, "@%s is not supported on a stream", a.Name)
		}
	}
}

var notInNames = regexp.MustCompile(`[^\w-]+`)

// ValidName makes a name from a label, which in Siddhi may be any text.
func ValidName(label string) string {
	return strings.Trim(notInNames.ReplaceAllString(strings.TrimSpace(label), "_"), "-")
}
