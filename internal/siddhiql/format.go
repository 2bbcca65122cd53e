package siddhiql

import (
	"fmt"
	"strings"

	"github.com/grainmill/grainmill/internal/schema"
)

// String returns the query in one spelling, whatever its spacing, comments, keyword case and units of
// time were. Deploys compare it, so a change here makes every stored query look changed.
func (q *Query) String() string {
	var b strings.Builder
	b.WriteString("from " + quoteStream(q.From.Text))
	writeFilters(&b, q.Filters)
	if q.Window != nil {
		b.WriteString("#window." + q.Window.String())
	}
	writeFilters(&b, q.PostFilter)
	if q.Alias != "" {
		b.WriteString(" as " + quote(q.Alias))
	}
	if q.Select == nil {
		b.WriteString(" select *")
	} else {
		b.WriteString(" select " + join(q.Select))
	}
	if q.GroupBy != nil {
		b.WriteString(" group by " + join(q.GroupBy))
	}
	if q.Having != nil {
		b.WriteString(" having " + q.Having.String())
	}
	b.WriteString(" insert " + [...]string{Current: "", Expired: "expired events ", All: "all events "}[q.Emit])
	b.WriteString("into " + quoteStream(q.Into.Text))
	return b.String()
}

func writeFilters(b *strings.Builder, filters []Expr) {
	for _, f := range filters {
		b.WriteString("[" + f.String() + "]")
	}
}

func join[T fmt.Stringer](items []T) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = item.String()
	}
	return strings.Join(parts, ", ")
}

func quote(name string) string {
	if reserved[strings.ToLower(name)] {
		return "`" + name + "`"
	}
	return schema.Quote(name)
}

func quoteStream(name string) string {
	if inner, ok := strings.CutPrefix(name, "#"); ok && inner != "" {
		return "#" + quote(inner)
	}
	return quote(name)
}

func (c Column) String() string {
	if c.Name == "" {
		return c.Expr.String()
	}
	return c.Expr.String() + " as " + quote(c.Name)
}

func (c *Constant) String() string {
	if c.Type == schema.String {
		text := c.Value.Text()
		switch {
		case !strings.ContainsAny(text, "'\r\n"):
			return "'" + text + "'"
		case !strings.ContainsAny(text, "\"\r\n"):
			return `"` + text + `"`
		}
		return `"""` + text + `"""`
	}
	suffix := map[schema.Type]string{schema.Long: "L", schema.Float: "f", schema.Double: "d"}[c.Type]
	return string(c.Type.AppendJSON(nil, c.Value)) + suffix
}

func (f *Field) String() string {
	if f.Stream == "" {
		return quote(f.Name)
	}
	return quote(f.Stream) + "." + quote(f.Name)
}

func (c *Call) String() string {
	parts := strings.Split(c.Name, ":")
	for i := range parts {
		parts[i] = quote(parts[i])
	}
	return strings.Join(parts, ":") + "(" + join(c.Args) + ")"
}

// levels orders the operators, loosest first. A leading minus comes after them all.
var levels = map[string]int{
	"or": 1, "and": 2, "not": 3, "==": 4, "!=": 4, "<": 4, "<=": 4, ">": 4, ">=": 4, "is null": 5,
	"+": 6, "-": 6, "*": 7, "/": 7, "%": 7,
}

func (o *Operation) level() int {
	if o.Op == "-" && o.Right == nil {
		return 8
	}
	return levels[o.Op]
}

func (o *Operation) String() string {
	operand := func(x Expr, least int) string {
		if inner, ok := x.(*Operation); ok && inner.level() < least {
			return "(" + x.String() + ")"
		}
		return x.String()
	}
	switch level := o.level(); {
	case o.Op == "is null":
		return operand(o.Left, level+1) + " is null"
	case o.Right == nil:
		return o.Op + " " + operand(o.Left, level)
	default:
		return operand(o.Left, level) + " " + o.Op + " " + operand(o.Right, level+1)
	}
}
