package appfile

import (
	"slices"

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

// oneOrMany is list where a single item needs no dash.
func (n node) oneOrMany() []node {
	if n.isScalar() {
		return []node{n}
	}
	return n.list()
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
