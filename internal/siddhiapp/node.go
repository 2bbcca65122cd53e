package siddhiapp

import (
	"gopkg.in/yaml.v3"

	"github.com/grainmill/grainmill/internal/siddhiql"
)

func scalar(pos siddhiql.Pos, text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Line: pos.Line, Column: pos.Column}
}

func list(pos siddhiql.Pos, items ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.SequenceNode, Content: items, Line: pos.Line, Column: pos.Column}
}

func mapping(pos siddhiql.Pos) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Line: pos.Line, Column: pos.Column}
}

func set(m *yaml.Node, key string, v *yaml.Node) {
	m.Content = append(m.Content, scalar(siddhiql.Pos{Line: v.Line, Column: v.Column}, key), v)
}
