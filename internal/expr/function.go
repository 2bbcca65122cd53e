package expr

import (
	"math"
	"strings"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/siddhiql"
	"github.com/grainmill/grainmill/internal/value"
)

// Functions lists the scalar functions, for messages.
const Functions = "ifThenElse, coalesce, default, convert, cast, maximum, minimum, eventTimestamp, currentTimeMillis"

type function struct {
	usage       string
	least, most int
	compile     func(c *siddhiql.Call, args []Expr) (Expr, error)
}

var functions = map[string]function{
	"ifthenelse":        {"ifThenElse(condition, a, b)", 3, 3, ifThenElse},
	"coalesce":          {"coalesce(a, b, ...)", 1, math.MaxInt, coalesce},
	"default":           {"default(a, fallback)", 2, 2, coalesce},
	"convert":           {"convert(a, 'type')", 2, 2, convert},
	"cast":              {"cast(a, 'type')", 2, 2, convert},
	"maximum":           {"maximum(a, b, ...)", 1, math.MaxInt, extreme(1)},
	"minimum":           {"minimum(a, b, ...)", 1, math.MaxInt, extreme(-1)},
	"eventtimestamp":    {"eventTimestamp()", 0, 0, clock(func(env *Env) value.Value { return value.Int(env.Time) })},
	"currenttimemillis": {"currentTimeMillis()", 0, 0, clock(func(env *Env) value.Value { return value.Int(env.Now) })},
}

func (s *Scope) call(c *siddhiql.Call) (Expr, error) {
	f, ok := functions[strings.ToLower(c.Name)]
	switch {
	case !ok && s.Call != nil:
		return s.Call(c)
	case !ok:
		return Expr{}, c.Errorf("%s cannot be used here; the functions are %s, and aggregates belong in select and having, one inside no other", c.Name, Functions)
	case len(c.Args) < f.least || len(c.Args) > f.most:
		return Expr{}, c.Errorf("wrong number of arguments; write %s", f.usage)
	}
	args := make([]Expr, len(c.Args))
	for i, arg := range c.Args {
		var err error
		if args[i], err = s.Compile(arg); err != nil {
			return Expr{}, err
		}
	}
	return f.compile(c, args)
}

// unify widens the arguments from the given position on to one type.
func unify(c *siddhiql.Call, args []Expr, from int) (schema.Type, error) {
	t := args[from].Type
	for i := from; i < len(args); i++ {
		wider, ok := common(t, args[i].Type)
		if !ok {
			return 0, c.Args[i].Position().Errorf("%s needs values of one type, but this is %s after %s", c.Name, args[i].Type.Noun(), t.Noun())
		}
		t = wider
	}
	for i := from; i < len(args); i++ {
		args[i] = args[i].As(t)
	}
	return t, nil
}

func ifThenElse(c *siddhiql.Call, args []Expr) (Expr, error) {
	if args[0].Type != schema.Bool {
		return Expr{}, c.Args[0].Position().Errorf("%s starts with a condition, not %s", c.Name, args[0].Type.Noun())
	}
	t, err := unify(c, args, 1)
	return Expr{t, func(env *Env) value.Value {
		if args[0].Holds(env) {
			return args[1].Eval(env)
		}
		return args[2].Eval(env)
	}}, err
}

func coalesce(c *siddhiql.Call, args []Expr) (Expr, error) {
	t, err := unify(c, args, 0)
	return Expr{t, func(env *Env) (v value.Value) {
		for i := 0; i < len(args) && !v.Exists(); i++ {
			v = args[i].Eval(env)
		}
		return v
	}}, err
}

func extreme(sign int) func(*siddhiql.Call, []Expr) (Expr, error) {
	return func(c *siddhiql.Call, args []Expr) (Expr, error) {
		t, err := unify(c, args, 0)
		if err == nil && !t.Numeric() {
			err = c.Errorf("%s takes numbers, not %s", c.Name, t.Noun())
		}
		compare := comparer(t)
		return Expr{t, func(env *Env) (best value.Value) {
			for _, arg := range args {
				if v := arg.Eval(env); v.Exists() && (!best.Exists() || compare(v, best) == sign) {
					best = v
				}
			}
			return best
		}}, err
	}
}

func clock(read func(*Env) value.Value) func(*siddhiql.Call, []Expr) (Expr, error) {
	return func(*siddhiql.Call, []Expr) (Expr, error) { return Expr{schema.Long, read}, nil }
}

func convert(c *siddhiql.Call, args []Expr) (Expr, error) {
	name, ok := c.Args[1].(*siddhiql.Constant)
	if !ok || name.Type != schema.String {
		return Expr{}, c.Args[1].Position().Errorf("%s needs a type's name in quotes here, such as 'double'", c.Name)
	}
	to, err := schema.ParseType(name.Value.Text())
	if err != nil {
		return Expr{}, name.Errorf("%v", err)
	}
	from := args[0]
	if from.Type == to {
		return from, nil
	}
	return Expr{to, func(env *Env) value.Value { return converted(from.Eval(env), from.Type, to) }}, nil
}

// converted goes by what v holds, since an object may hold anything.
func converted(v value.Value, from, to schema.Type) value.Value {
	switch kind := v.Kind(); {
	case kind == value.KindAbsent || to == schema.Object:
		return v
	case kind == value.KindText:
		cell, _ := to.FromText(v.Text()) // null if it is not one
		return cell
	case to == schema.String:
		text := string(from.AppendJSON(nil, v))
		if kind == value.KindFloat && !strings.ContainsAny(text, ".e") {
			text += ".0" // as Siddhi writes it
		}
		return value.Text(text)
	case v == schema.BoolCell(true):
		return converted(value.Int(1), schema.Int, to)
	case v == schema.BoolCell(false):
		return converted(value.Int(0), schema.Int, to)
	case kind == value.KindJSON:
		return value.Value{}
	case to == schema.Bool:
		return schema.BoolCell(v.Float() == 1)
	case !to.Integer():
		return to.FloatCell(v.Float())
	case kind == value.KindInt:
		return to.IntCell(v.Int())
	case v.Float() >= -(1<<63) && v.Float() < 1<<63:
		return to.IntCell(int64(v.Float()))
	}
	return value.Value{}
}
