package appfile

import (
	"slices"
	"strings"
)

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
