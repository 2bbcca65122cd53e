package siddhiql

import (
	"strconv"
	"strings"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
)

func (b *builder) or(n *orNode) Expr {
	x := b.and(n.First)
	for _, r := range n.Rest {
		x = &Operation{at(r.Pos), "or", x, b.and(r.Right)}
	}
	return x
}

func (b *builder) and(n *andNode) Expr {
	x := b.not(n.First)
	for _, r := range n.Rest {
		x = &Operation{at(r.Pos), "and", x, b.not(r.Right)}
	}
	return x
}

func (b *builder) not(n *notNode) Expr {
	if n.Not != nil {
		return &Operation{Pos: at(n.Pos), Op: "not", Left: b.not(n.Not)}
	}
	x := b.operand(n.First)
	for _, r := range n.Rest {
		x = &Operation{at(r.Pos), r.Op, x, b.operand(r.Right)}
	}
	return x
}

func (b *builder) operand(n *operandNode) Expr {
	x := b.product(n.First)
	for _, r := range n.Rest {
		x = &Operation{at(r.Pos), r.Op, x, b.product(r.Right)}
	}
	if n.Null != nil {
		x = &Operation{Pos: at(n.Null.Pos), Op: "is null", Left: x}
		if n.Null.Not {
			x = &Operation{Pos: at(n.Null.Pos), Op: "not", Left: x}
		}
	}
	return x
}

func (b *builder) product(n *productNode) Expr {
	x := b.term(n.First)
	for _, r := range n.Rest {
		x = &Operation{at(r.Pos), r.Op, x, b.term(r.Right)}
	}
	return x
}

func (b *builder) term(n *termNode) Expr {
	pos := at(n.Pos)
	switch {
	case n.Minus != nil && n.Minus.Amounts != nil:
		return b.amounts(pos, "-", n.Minus.Amounts)
	case n.Minus != nil:
		x := b.term(n.Minus)
		if c, ok := x.(*Constant); ok && c.Type.Numeric() { // so that -(1) and -1 are one spelling
			text, wasNegative := strings.CutPrefix(c.String(), "-")
			if !wasNegative {
				text = "-" + text
			}
			return b.number(pos, text)
		}
		return &Operation{Pos: pos, Op: "-", Left: x}
	case n.Group != nil:
		return b.or(n.Group)
	case n.Amounts != nil:
		return b.amounts(pos, "", n.Amounts)
	case n.Text != nil:
		return &Constant{pos, schema.String, value.Text(unquote(*n.Text))}
	case n.Bool != "":
		return &Constant{pos, schema.Bool, schema.BoolCell(strings.EqualFold(n.Bool, "true"))}
	}
	return b.reference(n.Reference)
}

func (b *builder) reference(n *referenceNode) Expr {
	first := n.First.name()
	qualifier, name := "", first.Text
	if n.Second != nil {
		qualifier, name = name, n.Second.name().Text
	}
	if n.Call && (n.Separator == "." || strings.Contains(qualifier+name, ":")) || !n.Call && n.Separator == ":" {
		b.fail(first.Pos, "write stream.field for a field, and namespace:name(...) for a call")
	}
	if !n.Call {
		return &Field{Pos: first.Pos, Stream: qualifier, Name: name}
	}
	call := &Call{Pos: first.Pos, Name: strings.TrimPrefix(qualifier+":"+name, ":")}
	for _, arg := range n.Args {
		call.Args = append(call.Args, b.or(arg))
	}
	return call
}

const (
	second = 1000
	minute = 60 * second
	hour   = 60 * minute
	day    = 24 * hour

	longestTime = 10000 * 365 * day
)

// units gives the milliseconds in each unit of time. Each may also be written with a final s.
var units = map[string]int64{
	"millisec": 1, "millisecond": 1, "sec": second, "second": second, "min": minute, "minute": minute,
	"hour": hour, "day": day, "week": 7 * day, "month": 30 * day, "year": 365 * day,
}

// amounts reads a number, or a time constant of one or more parts.
func (b *builder) amounts(pos Pos, sign string, parts []*amountNode) Expr {
	if len(parts) == 1 && parts[0].Unit == "" {
		return b.number(pos, sign+parts[0].Number)
	}
	var total int64
	for _, p := range parts {
		unit := units[strings.TrimSuffix(strings.ToLower(p.Unit), "s")]
		switch n, err := strconv.ParseInt(p.Number, 10, 64); {
		case unit == 0:
			b.fail(at(p.Pos), "%q is not a time; the units are millisec, sec, min, hour, day, week, month and year", strings.TrimSpace(p.Number+" "+p.Unit))
		case err != nil || n > (longestTime-total)/unit:
			b.fail(at(p.Pos), "a time is made of whole numbers, as in 1 min 30 sec, and is at most 10000 years")
		default:
			total += n * unit
		}
	}
	if sign != "" {
		total = -total
	}
	return &Constant{pos, schema.Long, value.Int(total)}
}

func (b *builder) number(pos Pos, text string) Expr {
	digits := strings.TrimRight(text, "lLfFdD")
	t, marked := map[string]schema.Type{"l": schema.Long, "f": schema.Float, "d": schema.Double}[strings.ToLower(text[len(digits):])]
	if !marked {
		t = schema.Long
		if strings.ContainsAny(digits, ".eE") {
			t = schema.Double
		} else if _, err := strconv.ParseInt(digits, 10, 32); err == nil {
			t = schema.Int
		}
	}
	v, err := t.FromText(digits)
	if err != nil {
		b.fail(pos, "%v", err)
		t, v = schema.Int, value.Int(0)
	}
	return &Constant{pos, t, v}
}
