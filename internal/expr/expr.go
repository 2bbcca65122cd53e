// Package expr checks the types of SiddhiQL expressions and compiles them to closures over rows.
//
// An expression never fails at run time. Where there is no right answer, as after a division by zero or
// an overflow, the result is null.
package expr

import (
	"slices"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/siddhiql"
	"github.com/grainmill/grainmill/internal/value"
)

// Env is what an expression is evaluated on.
type Env struct {
	In         schema.Row
	Out        schema.Row // the selected row, for having
	Aggregates schema.Row
	Time, Now  int64 // the row's own time and the query's clock
}

// Expr is a compiled expression.
type Expr struct {
	Type schema.Type
	Eval func(*Env) value.Value
}

// Holds reports whether a condition is true.
func (x Expr) Holds(env *Env) bool { return schema.IsTrue(x.Eval(env)) }

// Scope says what the names in an expression mean.
type Scope struct {
	Streams []string // the names that may stand before a field
	In      schema.Schema
	Out     schema.Schema // hides fields of In

	// Call compiles a call that is not a scalar function. If it is nil, there are no others.
	Call func(*siddhiql.Call) (Expr, error)
}

// Compile checks and compiles x. Its errors are *siddhiql.Error.
func (s *Scope) Compile(x siddhiql.Expr) (Expr, error) {
	switch x := x.(type) {
	case *siddhiql.Constant:
		return Expr{x.Type, func(*Env) value.Value { return x.Value }}, nil
	case *siddhiql.Field:
		if i := s.Out.Index(x.Name); i >= 0 && x.Stream == "" {
			return Expr{s.Out[i].Type, func(env *Env) value.Value { return env.Out[i] }}, nil
		}
		i, err := s.Field(x)
		if err != nil {
			return Expr{}, err
		}
		return Expr{s.In[i].Type, func(env *Env) value.Value { return env.In[i] }}, nil
	case *siddhiql.Call:
		return s.call(x)
	}
	return s.operation(x.(*siddhiql.Operation))
}

// Condition compiles an expression that must be a bool.
func (s *Scope) Condition(x siddhiql.Expr) (Expr, error) {
	c, err := s.Compile(x)
	if err == nil && c.Type != schema.Bool {
		err = x.Position().Errorf("%s is %s, but a condition is needed here", x, c.Type.Noun())
	}
	return c, err
}

// Field returns the position of a field in the input.
func (s *Scope) Field(f *siddhiql.Field) (int, error) {
	if f.Stream != "" && !slices.Contains(s.Streams, f.Stream) {
		return 0, f.Errorf("this query does not read %s", f.Stream)
	}
	i, err := s.In.Lookup(f.Name)
	switch {
	case err != nil && s.Out != nil:
		return 0, f.Errorf("%v, nor in the selected (%s)", err, s.Out)
	case err != nil:
		return 0, f.Errorf("%v", err)
	}
	return i, nil
}

// common returns the type that both a and b widen to.
func common(a, b schema.Type) (schema.Type, bool) {
	return max(a, b), a == b || a.Numeric() && b.Numeric()
}

// As returns x with its numbers widened to type t.
func (x Expr) As(t schema.Type) Expr {
	if x.Type == t || t != schema.Float && t != schema.Double {
		return Expr{t, x.Eval}
	}
	return Expr{t, func(env *Env) value.Value {
		v := x.Eval(env)
		if !v.Exists() {
			return v
		}
		return t.FloatCell(v.Float())
	}}
}
