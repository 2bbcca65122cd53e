package siddhiql

import (
	"strings"

	"github.com/grainmill/grainmill/internal/schema"
)

// builder turns the concrete syntax into the tree that callers get. It keeps the first error and goes on.
type builder struct{ err error }

func (b *builder) fail(pos Pos, format string, args ...any) {
	if b.err == nil {
		b.err = pos.Errorf(format, args...)
	}
}

func (b *builder) file(n *fileNode) *File {
	f := &File{}
	for _, s := range n.Statements {
		var own []*annotationNode
		for _, a := range s.Annotations {
			if scope, _, _ := strings.Cut(strings.ToLower(a.Name), ":"); scope == "app" || scope == "plan" {
				f.Annotations = append(f.Annotations, b.annotation(a))
			} else {
				own = append(own, a)
			}
		}
		switch {
		case s.Define != nil:
			f.Streams = append(f.Streams, b.stream(s.Define.Name, s.Define.Fields, own))
		case s.Create != nil:
			f.Streams = append(f.Streams, b.create(s.Create, own))
		case s.Partition != nil:
			f.Queries = append(f.Queries, b.partition(s.Partition, own)...)
		case s.Query != nil:
			f.Queries = append(f.Queries, b.query(s.Query, own))
		case len(own) > 0:
			b.fail(at(own[0].Pos), "@%s must be followed by a stream or a query", own[0].Name)
		}
	}
	return f
}

func (b *builder) annotations(nodes []*annotationNode) (all []*Annotation) {
	for _, n := range nodes {
		all = append(all, b.annotation(n))
	}
	return all
}

func (b *builder) annotation(n *annotationNode) *Annotation {
	a := &Annotation{Pos: at(n.Pos), Name: n.Name}
	for _, arg := range n.Args {
		if arg.Nested != nil {
			a.Nested = append(a.Nested, b.annotation(arg.Nested))
		} else {
			a.Elements = append(a.Elements, Element{Pos: at(arg.Pos), Key: arg.Key, Value: unquote(arg.Value)})
		}
	}
	return a
}

// unquote strips the quotes of a string or a name. SiddhiQL has no escapes.
func unquote(word string) string {
	switch {
	case strings.HasPrefix(word, `"""`):
		return word[3 : len(word)-3]
	case strings.ContainsAny(word[:1], "'\"`"):
		return word[1 : len(word)-1]
	}
	return word
}

func (n nameNode) name() Name {
	return Name{Pos: at(n.Token.Pos), Text: unquote(n.Token.Value), End: n.Token.Pos.Offset + len(n.Token.Value)}
}

func (n streamNode) name() Name {
	name := n.Name.name()
	if n.Inner {
		name.Pos, name.Text = at(n.Pos), "#"+name.Text
	}
	return name
}

func (b *builder) stream(id nameNode, fields []*fieldNode, annotations []*annotationNode) *Stream {
	s := &Stream{Pos: id.name().Pos, Name: id.name().Text, Annotations: b.annotations(annotations)}
	for _, f := range fields {
		t, err := schema.ParseType(f.Type.name().Text)
		if err != nil {
			b.fail(f.Type.name().Pos, "%v", err)
		}
		if s.Schema, err = s.Schema.With(schema.Field{Name: f.Name.name().Text, Type: t}); err != nil {
			b.fail(f.Name.name().Pos, "%v", err)
		}
	}
	return s
}

func (b *builder) create(n *createNode, annotations []*annotationNode) *Stream {
	if kind := strings.ToLower(n.Kind); kind != "stream" {
		annotations = append(annotations, &annotationNode{Pos: n.Pos, Name: kind, Args: n.Options})
	} else if n.Options != nil {
		b.fail(at(n.Options[0].Pos), "CREATE STREAM takes no options; write CREATE SOURCE or CREATE SINK")
	}
	return b.stream(n.Name, n.Fields, annotations)
}

func (b *builder) partition(n *partitionNode, annotations []*annotationNode) (queries []*Query) {
	p := &Partition{Pos: at(n.Pos), Annotations: b.annotations(annotations)}
	for _, key := range n.Keys {
		p.Keys = append(p.Keys, PartitionKey{Field: key.Field.name(), Stream: key.Stream.name()})
	}
	for _, inner := range n.Queries {
		q := b.query(inner.Query, inner.Annotations)
		q.Partition = p
		queries = append(queries, q)
	}
	return queries
}

func (b *builder) query(n *queryNode, annotations []*annotationNode) *Query {
	q := &Query{Pos: at(n.Pos), Annotations: b.annotations(annotations), From: n.From.name(), Into: n.Into.name()}
	q.Emit = map[string]Emit{"": Current, "current": Current, "expired": Expired, "all": All}[strings.ToLower(n.Emit)]
	for _, h := range n.Handlers {
		b.handler(q, h)
	}
	if n.Alias != nil {
		q.Alias = n.Alias.name().Text
	}
	for _, c := range n.Select {
		column := Column{Expr: b.or(c.Expr)}
		if c.Name != nil {
			column.Name = c.Name.name().Text
		}
		q.Select = append(q.Select, column)
	}
	for _, g := range n.GroupBy {
		field, ok := b.reference(g).(*Field)
		if !ok {
			b.fail(g.First.name().Pos, "group by takes fields; compute the value in an earlier query")
		}
		q.GroupBy = append(q.GroupBy, field)
	}
	if n.Having != nil {
		q.Having = b.or(n.Having)
	}
	return q
}

func (b *builder) handler(q *Query, n *handlerNode) {
	if n.Call == nil {
		filters, condition := &q.Filters, n.Filter
		if q.Window != nil {
			filters = &q.PostFilter
		}
		if condition == nil {
			condition = n.Hashed
		}
		*filters = append(*filters, b.or(condition))
		return
	}
	switch call, ok := b.reference(n.Call).(*Call); {
	case !ok:
		b.fail(n.Call.First.name().Pos, "a window is written as #window.name(arguments)")
	case !n.Window && call.Name != "unique:deduplicate": // Siddhi has that one as a stream function
		b.fail(call.Pos, "stream functions such as #%s are not supported; a window is written as #window.name(arguments)", call.Name)
	case q.Window != nil:
		b.fail(call.Pos, "a query has one window; chain a second query through a topic")
	default:
		q.Window = call
	}
}
