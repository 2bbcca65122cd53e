package siddhiapp

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/grainmill/grainmill/internal/siddhiql"
)

// options are the elements of an annotation. Each is either taken, or reported by done: none is ignored.
type options struct {
	t *translator
	*siddhiql.Annotation
	left  []siddhiql.Element
	known []string
}

func (t *translator) options(a *siddhiql.Annotation) *options {
	return &options{t: t, Annotation: a, left: slices.Clone(a.Elements)}
}

// take returns an option, whose Key is empty if it is not given.
func (o *options) take(key string) (found siddhiql.Element) {
	if !slices.Contains(o.known, key) {
		o.known = append(o.known, key)
	}
	o.left = slices.DeleteFunc(o.left, func(e siddhiql.Element) bool {
		if !strings.EqualFold(e.Key, key) {
			return false
		}
		if found.Key != "" {
			o.t.fail(e.Pos, "%s is given twice; remove one", key)
		}
		found = e
		return true
	})
	return found
}

func (o *options) require(key string) siddhiql.Element {
	e := o.take(key)
	if e.Key == "" {
		o.t.fail(o.Pos, "@%s needs %s; add %[2]s='...'", o.Name, key)
	}
	return e
}

// put sets a key of app.yaml to an option's value, if it is given.
func put(m *yaml.Node, key string, e siddhiql.Element) {
	if e.Key != "" {
		set(m, key, scalar(e.Pos, e.Value))
	}
}

// copy translates options whose values mean the same in app.yaml. Each pair is an option and its key.
func (o *options) copy(m *yaml.Node, pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		put(m, pair[1], o.take(pair[0]))
	}
}

// flag returns an option that is true or false. Both results are false if it is not given.
func (o *options) flag(key string) (e siddhiql.Element, yes, no bool) {
	e = o.take(key)
	if yes, no = strings.EqualFold(e.Value, "true"), strings.EqualFold(e.Value, "false"); e.Key != "" && !yes && !no {
		o.t.fail(e.Pos, "%s cannot be %.80q; write true or false", key, e.Value)
	}
	return e, yes, no
}

// only takes an option that may have no other values than these, which ask for what is done anyway.
func (o *options) only(key, reason string, values ...string) {
	if e := o.take(key); e.Key != "" && !slices.ContainsFunc(values, func(v string) bool { return strings.EqualFold(v, e.Value) }) {
		o.t.fail(e.Pos, "%s='%.80s' is not supported: %s; remove it", key, e.Value, reason)
	}
	if len(values) == 0 {
		o.known = o.known[:len(o.known)-1]
	}
}

func (o *options) done() {
	for _, e := range o.left {
		if e.Key == "" {
			o.t.fail(e.Pos, "a value in @%s needs a name; write name='value'", o.Name)
		}
		o.t.fail(e.Pos, "@%s does not take %s here; it takes %s", o.Name, e.Key, strings.Join(o.known, ", "))
	}
}
