package appfile

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// node is a value in the file. Its readers report what is wrong with it and then return a zero value,
// as they do, silently, if the node is absent.
type node struct {
	l    *loader
	yaml *yaml.Node // never an alias; nil if the key is missing
	key  string     // what messages call it
	line int
}

func (l *loader) node(y *yaml.Node, key string, line int) node {
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	return node{l: l, yaml: y, key: key, line: line}
}

// exists is false for a key that is missing or has no value.
func (n node) exists() bool {
	return n.yaml != nil && (n.yaml.Kind != yaml.ScalarNode || n.yaml.ShortTag() != "!!null")
}
func (n node) isScalar() bool  { return n.exists() && n.yaml.Kind == yaml.ScalarNode }
func (n node) isMapping() bool { return n.exists() && n.yaml.Kind == yaml.MappingNode }

// fail reports a mistake at n, in the form "cause; remedy".
func (n node) fail(format string, args ...any) { n.l.problems.add(n.line, format, args...) }

// list returns the items of a list.
func (n node) list() []node {
	if !n.exists() {
		return nil
	}
	if n.yaml.Kind != yaml.SequenceNode {
		n.fail("%s must be a list; begin each item with a dash and a space", n.key)
		return nil
	}
	var items []node
	for _, y := range n.yaml.Content {
		if item := n.l.node(y, "an item of "+n.key, y.Line); item.exists() {
			items = append(items, item)
		} else {
			item.fail("%s is empty; fill it in or remove it", item.key)
		}
	}
	return items
}

// entries returns the values of a YAML mapping, followed by those that its merge keys add.
func (n node) entries() []node {
	var own, merged []node
	seen := names{}
	for pair := range slices.Chunk(n.yaml.Content, 2) {
		key := n.l.node(pair[0], "a key", pair[0].Line)
		entry := n.l.node(pair[1], key.yaml.Value, key.line)
		switch {
		case key.yaml.Kind != yaml.ScalarNode:
			key.fail("a key must be plain text; quote it")
		case key.yaml.ShortTag() == "!!merge":
			merged = append(merged, entry.mergedEntries()...)
		case seen[entry.key] != 0:
			key.fail("key %.80q is already set on line %d; remove one, or begin a new list item with a dash", entry.key, seen[entry.key])
		default:
			seen[entry.key] = key.line
			own = append(own, entry)
		}
	}
	for _, entry := range merged {
		if seen[entry.key] == 0 {
			seen[entry.key] = entry.line
			own = append(own, entry)
		}
	}
	return own
}

func (n node) mergedEntries() []node {
	sources := []node{n}
	if n.yaml.Kind == yaml.SequenceNode {
		sources = n.list()
	}
	var entries []node
	for _, source := range sources {
		if source.isMapping() {
			entries = append(entries, source.entries()...)
		} else {
			n.fail("<< merges only maps; write `<<: *NAME`, where &NAME marks a map")
		}
	}
	return entries
}

// mapping is a set of keys that a section reads with get and require, and then closes with done.
type mapping struct {
	node
	noun    string // what it describes, as in "a topic"
	entries []node
	known   []string
	missing []string
}

func (n node) mapping(noun string) *mapping {
	m := &mapping{node: n, noun: noun}
	if n.isMapping() {
		m.entries = n.entries()
	} else if n.exists() {
		n.fail("%s must describe %s; write its settings as `key: value`, with a space after each colon", n.key, noun)
	}
	return m
}

func (m *mapping) find(key string) int {
	return slices.IndexFunc(m.entries, func(e node) bool { return e.key == key })
}

// get returns the value of an optional key, and makes the key known.
func (m *mapping) get(key string) node {
	if !slices.Contains(m.known, key) {
		m.known = append(m.known, key)
	}
	if i := m.find(key); i >= 0 {
		return m.entries[i]
	}
	return node{l: m.l, key: key, line: m.line}
}

// require is get for a key that must have a value.
func (m *mapping) require(key string) node {
	n := m.get(key)
	switch {
	case n.yaml == nil && m.isMapping():
		m.missing = append(m.missing, key)
	case n.yaml != nil && !n.exists():
		n.fail("%s has no value; write one after the colon", key)
	}
	return n
}

// refuse reports a key that users may expect to work, with what to write instead.
func (m *mapping) refuse(key, remedy string) {
	if i := m.find(key); i >= 0 {
		m.entries[i].fail("%s is not supported: %s", key, remedy)
		m.entries = slices.Delete(m.entries, i, i+1)
	}
}

// done reports the unknown keys, and the missing ones that no misspelling accounts for.
func (m *mapping) done() {
	unused := slices.DeleteFunc(slices.Clone(m.known), func(key string) bool { return m.find(key) >= 0 })
	for _, e := range m.entries {
		if slices.Contains(m.known, e.key) || m.l.problems.full() {
			continue
		}
		if meant := nearest(e.key, unused); meant != "" {
			e.fail("unknown key %q in %s; did you mean %s?", e.key, m.noun, meant)
			m.missing = slices.DeleteFunc(m.missing, func(key string) bool { return key == meant })
		} else {
			e.fail("unknown key %.80q in %s; check its indentation, or use one of %s", e.key, m.noun, strings.Join(m.known, ", "))
		}
	}
	for _, key := range m.missing {
		m.fail("%s needs %s; add `%s: ...`", m.noun, key, key)
	}
}

// names holds the line on which each name of one kind was declared.
type names map[string]int

// declare reports a name that is already taken.
func (seen names) declare(n node, noun, name string) {
	if line, taken := seen[name]; taken {
		n.fail("%s %q is already declared on line %d; rename or remove one", noun, name, line)
	} else if name != "" {
		seen[name] = n.line
	}
}

// unique reads n as a name, and declares it.
func (seen names) unique(n node, noun string) string {
	name := n.name()
	seen.declare(n, noun, name)
	return name
}
