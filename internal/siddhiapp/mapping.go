package siddhiapp

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/grainmill/grainmill/internal/siddhiql"
)

var listedPair = regexp.MustCompile(`^\s*([\w.]+)\s*=\s*(?:'([^']*)'|"([^"]*)")\s*(?:,|$)`)

// mapOf returns a connector's @map. In the CREATE form that is spread over options which begin with "map.".
func (o *options) mapOf() *siddhiql.Annotation {
	var found *siddhiql.Annotation
	for _, a := range o.Nested {
		if !a.Is("map") || found != nil {
			o.t.fail(a.Pos, "@%s is not supported here; @%s takes one @map", a.Name, o.Name)
		}
		found = a
	}
	spread := &siddhiql.Annotation{Pos: o.Pos, Name: "map"}
	protobuf := slices.ContainsFunc(o.left, func(e siddhiql.Element) bool {
		return strings.EqualFold(e.Key, "map.type") && strings.EqualFold(e.Value, "protobuf")
	})
	o.left = slices.DeleteFunc(o.left, func(e siddhiql.Element) bool {
		key, ok := strings.CutPrefix(strings.ToLower(e.Key), "map.")
		switch {
		case !ok:
		case found != nil:
			o.t.fail(e.Pos, "%s stands beside a @map; write it inside", e.Key)
		case key == "attributes" || key == "payload" && protobuf:
			spread.Nested = append(spread.Nested, &siddhiql.Annotation{Pos: e.Pos, Name: key, Elements: o.t.pairs(e)})
		case key == "payload":
			spread.Nested = append(spread.Nested, &siddhiql.Annotation{Pos: e.Pos, Name: key, Elements: []siddhiql.Element{{Pos: e.Pos, Value: e.Value}}})
		default:
			spread.Elements = append(spread.Elements, siddhiql.Element{Pos: e.Pos, Key: key, Value: e.Value})
		}
		return ok
	})
	return cmp.Or(found, spread)
}

// pairs reads "a='b', c='d'".
func (t *translator) pairs(e siddhiql.Element) (pairs []siddhiql.Element) {
	for rest := e.Value; strings.TrimSpace(rest) != ""; {
		match := listedPair.FindStringSubmatch(rest)
		if match == nil {
			t.fail(e.Pos, "%s cannot be read from %.40q on; write it as \"name='value', name='value'\"", e.Key, rest)
			break
		}
		pairs, rest = append(pairs, siddhiql.Element{Pos: e.Pos, Key: match[1], Value: match[2] + match[3]}), rest[len(match[0]):]
	}
	return pairs
}

// mapping translates a connector's @map into a key of m.
func (c *connector) mapping(m *yaml.Node, key string) {
	a := c.mapOf()
	o, mapped, nested := c.t.options(a), mapping(a.Pos), "attributes"
	if format := o.take("type"); !strings.EqualFold(format.Value, "passThrough") {
		format.Value = strings.ToLower(format.Value)
		put(mapped, "type", format)
	}
	o.copy(mapped, "enclosing.element", "enclosing_element")
	if c.Is("sink") {
		nested = "payload"
		o.only("event.grouping.enabled", "each event is a message of its own, with its own id", "false")
		o.only("enable.null.attribute.value", `null is written as null, which Siddhi reads, and never as "undefined"`, "true")
		o.only("validate.json", "a payload is always checked, with the app", "true", "false")
		o.only("validate.xml", "a payload is always checked, with the app", "true", "false")
	} else {
		for _, e := range a.Elements {
			if strings.HasPrefix(strings.ToLower(e.Key), "regex.") {
				o.only(e.Key, "the text mapper reads name:value pairs, and no patterns")
			}
		}
		o.copy(mapped, "fail.on.missing.attribute", "fail_on_missing_attribute")
		o.only("event.grouping.enabled", "a message may always hold several events", "true", "false")
	}
	o.done()
	for i, inner := range a.Nested {
		if !inner.Is(nested) || i > 0 || len(inner.Nested) > 0 {
			c.t.fail(inner.Pos, "@%s is not supported here; the @map of a %s takes one @%s", inner.Name, strings.ToLower(c.Name), nested)
		}
		set(mapped, nested, c.fields(inner))
	}
	switch {
	case len(mapped.Content) == 2 && mapped.Content[0].Value == "type":
		set(m, key, mapped.Content[1])
	case len(mapped.Content) > 0:
		set(m, key, mapped)
	}
}

// fields translates @payload or @attributes. Attributes without names follow the order of the stream's fields.
func (c *connector) fields(a *siddhiql.Annotation) *yaml.Node {
	if a.Is("payload") && len(a.Elements) == 1 && a.Elements[0].Key == "" {
		return scalar(a.Elements[0].Pos, a.Elements[0].Value)
	}
	fields := mapping(a.Pos)
	for i, e := range a.Elements {
		if e.Key == "" && a.Is("attributes") && len(a.Elements) == len(c.stream.Schema) {
			e.Key = c.stream.Schema[i].Name
		} else if e.Key == "" {
			c.t.fail(e.Pos, "in @%s, write each as name='value'", a.Name)
		}
		put(fields, e.Key, e)
	}
	return fields
}
