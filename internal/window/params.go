package window

import (
	"fmt"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/siddhiql"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Field is an argument that has a value for each event: a field, or an expression over fields.
type Field struct {
	Type schema.Type
	// Of returns its value for an event. Null is absent.
	Of func(Event) value.Value
}

// KeyOf returns a map key that two events share just when all these fields are equal. No such key is a
// prefix of another.
func KeyOf(e Event, fields ...Field) string {
	b := make([]byte, 0, 32)
	for _, f := range fields {
		b = schema.AppendIdentity(b, f.Of(e))
	}
	return wire.View(b)
}

// Argument is one argument as the query's compiler hands it over.
type Argument struct {
	Field
	Pos      siddhiql.Pos
	Constant value.Value // absent unless it is a literal
}

// Params hands a Factory the window's arguments, from first to last. Each method takes one, with a name for
// it to use in messages. After a mistake they return harmless values, and the query is refused with the
// line and column; so is one that has arguments left over.
type Params struct {
	call         *siddhiql.Call
	args, fields []Argument
	last         siddhiql.Pos
	wantsExpired bool
	err          error
}

// Make runs a factory on the arguments of a call. fields are all the fields of the query's input.
func Make(factory Factory, call *siddhiql.Call, args, fields []Argument, wantsExpired bool) (Window, error) {
	p := &Params{call: call, args: args, fields: fields, last: call.Pos, wantsExpired: wantsExpired}
	w, err := factory(p)
	switch {
	case p.err != nil:
		return nil, p.err
	case err != nil:
		return nil, p.last.Errorf("%s: %v", call.Name, err)
	case p.More():
		return nil, p.args[0].Pos.Errorf("%s does not take this argument", call.Name)
	}
	return w, nil
}

// WantsExpired reports whether the query inserts expired rows.
func (p *Params) WantsExpired() bool { return p.wantsExpired }

// More reports whether an argument is left.
func (p *Params) More() bool { return len(p.args) > 0 && p.err == nil }

// Peek returns the next argument, without taking it, if it is a constant. Otherwise the value is absent.
func (p *Params) Peek() value.Value {
	if !p.More() {
		return value.Value{}
	}
	return p.args[0].Constant
}

func (p *Params) take(name, want string, fits func(Argument) bool) (Argument, bool) {
	switch {
	case p.err != nil:
	case len(p.args) == 0:
		p.err = p.call.Errorf("%s needs another argument: its %s, which is %s", p.call.Name, name, want)
	case !fits(p.args[0]):
		p.err = p.args[0].Pos.Errorf("the %s of %s must be %s", name, p.call.Name, want)
	default:
		arg := p.args[0]
		p.args, p.last = p.args[1:], arg.Pos
		return arg, true
	}
	return Argument{}, false
}

// largest keeps sums of times and counts far from overflow.
const largest = 1 << 53

func (p *Params) integer(name, want string, least int64) int64 {
	arg, ok := p.take(name, want, func(a Argument) bool {
		return a.Constant.Kind() == value.KindInt && least <= a.Constant.Int() && a.Constant.Int() <= largest
	})
	if !ok {
		return 1
	}
	return arg.Constant.Int()
}

// Int takes a whole number.
func (p *Params) Int(name string) int64 { return p.integer(name, "a whole number", -largest) }

// Count takes a whole number above zero.
func (p *Params) Count(name string) int { return int(p.integer(name, "a whole number above zero", 1)) }

// Millis takes a length of time above zero, in milliseconds.
func (p *Params) Millis(name string) int64 {
	return p.integer(name, "a time above zero, such as 30 sec", 1)
}

func (p *Params) constant(name, want string, fits func(schema.Type) bool) value.Value {
	arg, _ := p.take(name, want, func(a Argument) bool { return a.Constant.Exists() && fits(a.Type) })
	return arg.Constant
}

// Float takes a number.
func (p *Params) Float(name string) float64 {
	return p.constant(name, "a number", schema.Type.Numeric).Float()
}

// Text takes a string in quotes.
func (p *Params) Text(name string) string {
	return p.constant(name, "a string in quotes", func(t schema.Type) bool { return t == schema.String }).Text()
}

// Bool takes true or false.
func (p *Params) Bool(name string) bool {
	return schema.IsTrue(p.constant(name, "true or false", func(t schema.Type) bool { return t == schema.Bool }))
}

// Field takes a field, or an expression over fields, of any type.
func (p *Params) Field(name string) Field {
	return p.field(name, "a field", func(schema.Type) bool { return true })
}

// NumberField is Field for the four number types.
func (p *Params) NumberField(name string) Field {
	return p.field(name, "a field that holds a number", schema.Type.Numeric)
}

// TimeField is Field for a long that holds Unix milliseconds.
func (p *Params) TimeField(name string) Field {
	return p.field(name, "a field of type long", func(t schema.Type) bool { return t == schema.Long })
}

func (p *Params) field(name, want string, fits func(schema.Type) bool) Field {
	arg, _ := p.take(name, fmt.Sprintf("%s, without quotes", want), func(a Argument) bool { return !a.Constant.Exists() && fits(a.Type) })
	return arg.Field
}

// AllFields returns every field of the query's input. It takes no argument.
func (p *Params) AllFields() []Field {
	fields := make([]Field, len(p.fields))
	for i, f := range p.fields {
		fields[i] = f.Field
	}
	return fields
}
