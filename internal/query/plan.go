// Package query runs SiddhiQL queries as actions.
//
// A query is checked and compiled once, to a Plan. In each turn an event passes the filters and goes to the
// window, which the package window runs; the window's signals come back to the output, which keeps the
// aggregates and publishes the rows. All state is the grain's, so a query is as durable as any action.
package query

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/aggregate"
	"github.com/grainmill/grainmill/internal/expr"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/siddhiql"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/window"
	"github.com/grainmill/grainmill/internal/window/builtin"
)

// Plan is a compiled query.
type Plan struct {
	In, Out schema.Schema

	tree        *siddhiql.Query
	filters     []expr.Expr
	window      window.Window // nil if a plugin has it
	postFilters []expr.Expr
	groupBy     []int
	funcs       []aggregate.Func
	arguments   []expr.Expr // of funcs
	columns     []expr.Expr
	having      *expr.Expr
}

// Compile checks a query against the schema of its input. own holds a program's own windows, by names in
// lower case. A window that may be some other program's is not made. Errors are *siddhiql.Error.
func Compile(q *siddhiql.Query, in schema.Schema, own map[string]window.Factory) (*Plan, error) {
	p := &Plan{In: in, tree: q}
	scope := p.scope()
	var err error
	if p.filters, err = conditions(scope, q.Filters); err != nil {
		return nil, err
	}
	if err := p.makeWindow(scope, own); err != nil {
		return nil, err
	}
	if p.postFilters, err = conditions(scope, q.PostFilter); err != nil {
		return nil, err
	}
	for _, f := range q.GroupBy {
		i, err := scope.Field(f)
		if err != nil {
			return nil, err
		}
		p.groupBy = append(p.groupBy, i)
	}
	scope.Call = p.aggregate
	if err := p.compileColumns(scope); err != nil {
		return nil, err
	}
	if q.Having != nil {
		scope.Out = p.Out
		having, err := scope.Condition(q.Having)
		if err != nil {
			return nil, err
		}
		p.having = &having
	}
	return p, nil
}

func (p *Plan) scope() *expr.Scope {
	return &expr.Scope{Streams: []string{p.tree.From.Text, p.tree.Alias}, In: p.In}
}

// Stateful reports whether the query has a window or an aggregate.
func (p *Plan) Stateful() bool { return p.tree.Window != nil || len(p.funcs) > 0 }

// collapses reports whether a step gives one row for each group.
func (p *Plan) collapses() bool { return len(p.funcs)+len(p.groupBy) > 0 }

func conditions(scope *expr.Scope, trees []siddhiql.Expr) (all []expr.Expr, err error) {
	for _, tree := range trees {
		c, err := scope.Condition(tree)
		if err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	return all, nil
}

func allHold(conditions []expr.Expr, env *expr.Env) bool {
	for _, c := range conditions {
		if !c.Holds(env) {
			return false
		}
	}
	return true
}

func (p *Plan) compileColumns(scope *expr.Scope) error {
	columns := p.tree.Select
	if columns == nil {
		for _, f := range p.In {
			columns = append(columns, siddhiql.Column{Expr: &siddhiql.Field{Name: f.Name}})
		}
	}
	for _, c := range columns {
		x, err := scope.Compile(c.Expr)
		if err != nil {
			return err
		}
		if f, plain := c.Expr.(*siddhiql.Field); plain && c.Name == "" {
			c.Name = f.Name
		} else if c.Name == "" {
			return c.Expr.Position().Errorf("this column needs a name; write %s as NAME", c.Expr)
		}
		if p.Out, err = p.Out.With(schema.Field{Name: c.Name, Type: x.Type}); err != nil {
			return c.Expr.Position().Errorf("%v", err)
		}
		p.columns = append(p.columns, x)
	}
	return nil
}

// aggregate compiles a call in select or having that is no scalar function.
func (p *Plan) aggregate(c *siddhiql.Call) (x expr.Expr, err error) {
	argument := expr.Expr{Eval: func(*expr.Env) value.Value { return value.Value{} }}
	switch {
	case !aggregate.Known(c.Name):
		return x, c.Errorf("there is no function %s; the aggregates are %s, and the other functions are %s", c.Name, aggregate.Names, expr.Functions)
	case len(c.Args) == 1:
		if argument, err = p.scope().Compile(c.Args[0]); err != nil {
			return x, err
		}
	case len(c.Args) > 1 || !strings.EqualFold(c.Name, "count"):
		return x, c.Errorf("%s takes one argument", c.Name)
	}
	f, err := aggregate.New(c.Name, argument.Type, window.TraitsOf(p.window).Order)
	if err != nil {
		return x, c.Errorf("%v", err)
	}
	i := len(p.funcs)
	p.funcs, p.arguments = append(p.funcs, f), append(p.arguments, argument)
	return expr.Expr{Type: f.Result, Eval: func(env *expr.Env) value.Value { return env.Aggregates[i] }}, nil
}

// BuiltIn returns the built-in window of that name, in any case, or nil.
func BuiltIn(name string) window.Factory {
	for known, factory := range builtin.Windows {
		if strings.EqualFold(known, name) {
			return factory
		}
	}
	return nil
}

func (p *Plan) makeWindow(scope *expr.Scope, own map[string]window.Factory) (err error) {
	call := p.tree.Window
	if call == nil {
		p.window = builtin.None{}
		return nil
	}
	args := make([]window.Argument, len(call.Args))
	for i, tree := range call.Args {
		if args[i], err = p.argument(scope, tree); err != nil {
			return err
		}
	}
	factory := BuiltIn(call.Name)
	if factory == nil {
		factory = own[strings.ToLower(call.Name)]
	}
	if factory != nil {
		fields := make([]window.Argument, len(p.In))
		for i := range fields {
			fields[i].Field = p.field(i)
		}
		p.window, err = window.Make(factory, call, args, fields, p.tree.Emit&siddhiql.Expired != 0)
	} else if !strings.Contains(call.Name, ":") {
		err = unknownWindow(call)
	}
	return err
}

// unknownWindow is the error for a window that neither Grainmill nor a plugin has.
func unknownWindow(call *siddhiql.Call) error {
	return call.Errorf("there is no window %s; a plugin can add one as namespace:name, and the built-in ones are %s",
		call.Name, strings.Join(slices.Sorted(maps.Keys(builtin.Windows)), ", "))
}

func (p *Plan) field(i int) window.Field {
	return window.Field{Type: p.In[i].Type, Of: func(e window.Event) value.Value { return window.Cell(e, i) }}
}

func (p *Plan) argument(scope *expr.Scope, tree siddhiql.Expr) (window.Argument, error) {
	x, err := scope.Compile(tree)
	arg := window.Argument{Pos: tree.Position(), Field: window.Field{Type: x.Type, Of: func(e window.Event) value.Value {
		env := expr.Env{In: make(schema.Row, len(p.In))}
		env.Now, env.Time, _ = window.Unpack(e, env.In)
		return x.Eval(&env)
	}}}
	if f, plain := tree.(*siddhiql.Field); plain && err == nil {
		arg.Field = p.field(p.In.Index(f.Name))
	} else if err == nil && isConstant(tree) {
		arg.Constant = x.Eval(nil)
	}
	return arg, err
}

func isConstant(x siddhiql.Expr) bool {
	if o, ok := x.(*siddhiql.Operation); ok {
		return isConstant(o.Left) && (o.Right == nil || isConstant(o.Right))
	}
	_, ok := x.(*siddhiql.Constant)
	return ok
}

// Fit makes the query's rows those of a declared schema: the same fields in any order, with types that
// are the same or wider.
func (p *Plan) Fit(out schema.Schema) error {
	mismatch := func(format string, args ...any) error {
		return p.tree.Into.Errorf("the query selects (%s), which does not fit %s (%s): %s", p.Out, p.tree.Into.Text, out, fmt.Sprintf(format, args...))
	}
	for _, f := range out {
		if p.Out.Index(f.Name) < 0 {
			return mismatch("%s is not selected", f.Name)
		}
	}
	for _, f := range p.Out {
		i := out.Index(f.Name)
		if i < 0 {
			return mismatch("it has no field %s", f.Name)
		}
		if want := out[i].Type; f.Type != want && want != schema.Object && (!f.Type.Numeric() || !want.Numeric() || want < f.Type) {
			return mismatch("%s is %s; write convert(..., '%s')", f.Name, f.Type.Noun(), want)
		}
	}
	return nil
}
