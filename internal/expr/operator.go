package expr

import (
	"cmp"
	"math"
	"strings"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/siddhiql"
	"github.com/grainmill/grainmill/internal/value"
)

func (s *Scope) operation(o *siddhiql.Operation) (Expr, error) {
	compile := s.Compile
	if o.Op == "and" || o.Op == "or" || o.Op == "not" {
		compile = s.Condition
	}
	a, err := compile(o.Left)
	if err != nil {
		return a, err
	}
	var b Expr
	if o.Right != nil {
		if b, err = compile(o.Right); err != nil {
			return b, err
		}
	}
	switch o.Op {
	case "and":
		return Expr{schema.Bool, func(env *Env) value.Value { return schema.BoolCell(a.Holds(env) && b.Holds(env)) }}, nil
	case "or":
		return Expr{schema.Bool, func(env *Env) value.Value { return schema.BoolCell(a.Holds(env) || b.Holds(env)) }}, nil
	case "not":
		return Expr{schema.Bool, func(env *Env) value.Value { return schema.BoolCell(!a.Holds(env)) }}, nil
	case "is null":
		return Expr{schema.Bool, func(env *Env) value.Value { return schema.BoolCell(!a.Eval(env).Exists()) }}, nil
	case "==", "!=", "<", "<=", ">", ">=":
		return comparison(o, a, b)
	}
	if o.Right == nil {
		a, b = Expr{schema.Int, func(*Env) value.Value { return value.Int(0) }}, a
	}
	return arithmetic(o, a, b)
}

func comparison(o *siddhiql.Operation, a, b Expr) (Expr, error) {
	t, ok := common(a.Type, b.Type)
	if !ok || t == schema.Object {
		return Expr{}, o.Errorf("cannot compare %s with %s", a.Type.Noun(), b.Type.Noun())
	}
	differs := o.Op == "!="
	if !t.Numeric() && o.Op != "==" && !differs {
		return Expr{}, o.Errorf("%s compares numbers; %s has only == and !=", o.Op, t.Noun())
	}
	outcomes := [3]value.Value{ // when a is less, equal and greater
		schema.BoolCell(differs || o.Op[0] == '<'),
		schema.BoolCell(!differs && strings.HasSuffix(o.Op, "=")),
		schema.BoolCell(differs || o.Op[0] == '>'),
	}
	a, b, compare := a.As(t), b.As(t), comparer(t)
	return Expr{schema.Bool, func(env *Env) value.Value {
		x, y := a.Eval(env), b.Eval(env)
		if !x.Exists() || !y.Exists() {
			return schema.BoolCell(differs)
		}
		return outcomes[compare(x, y)+1]
	}}, nil
}

func comparer(t schema.Type) func(x, y value.Value) int {
	switch {
	case t.Integer():
		return func(x, y value.Value) int { return cmp.Compare(x.Int(), y.Int()) }
	case t.Numeric():
		return func(x, y value.Value) int { return cmp.Compare(x.Float(), y.Float()) }
	}
	return func(x, y value.Value) int { return strings.Compare(value.Raw(x), value.Raw(y)) }
}

var floatOps = map[string]func(x, y float64) float64{
	"+": func(x, y float64) float64 { return x + y },
	"-": func(x, y float64) float64 { return x - y },
	"*": func(x, y float64) float64 { return x * y },
	"/": func(x, y float64) float64 { return x / y },
	"%": math.Mod,
}

// integerOps also report whether the result exists in 64 bits.
var integerOps = map[string]func(x, y int64) (int64, bool){
	"+": func(x, y int64) (int64, bool) { return x + y, (x+y > x) == (y > 0) },
	"-": func(x, y int64) (int64, bool) { return x - y, (x-y < x) == (y > 0) },
	"*": func(x, y int64) (int64, bool) {
		return x * y, y == 0 || x*y/y == x && (y != -1 || x != math.MinInt64)
	},
	"/": func(x, y int64) (int64, bool) { return x / cmp.Or(y, 1), y != 0 && (y != -1 || x != math.MinInt64) },
	"%": func(x, y int64) (int64, bool) { return x % cmp.Or(y, 1), y != 0 },
}

func arithmetic(o *siddhiql.Operation, a, b Expr) (Expr, error) {
	for _, operand := range []Expr{a, b} {
		if !operand.Type.Numeric() {
			return Expr{}, o.Errorf("%s takes numbers, not %s", o.Op, operand.Type.Noun())
		}
	}
	t, onFloats, onIntegers := max(a.Type, b.Type), floatOps[o.Op], integerOps[o.Op]
	a, b = a.As(t), b.As(t)
	return Expr{t, func(env *Env) value.Value {
		switch x, y := a.Eval(env), b.Eval(env); {
		case !x.Exists() || !y.Exists():
		case !t.Integer():
			return t.FloatCell(onFloats(x.Float(), y.Float()))
		default:
			if n, ok := onIntegers(x.Int(), y.Int()); ok {
				return t.IntCell(n)
			}
		}
		return value.Value{}
	}}, nil
}
