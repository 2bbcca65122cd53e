package query

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/expr"
	"github.com/grainmill/grainmill/internal/siddhiql"
	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/window"
	"github.com/grainmill/grainmill/internal/wire"
)

// FindRequest is what a query's action is called with, to read one partition's window.
type FindRequest struct {
	Filter string `json:"filter,omitempty"` // a condition on the input's fields
	Skip   int    `json:"skip,omitempty"`   // the Next of the page before
	Limit  int    `json:"limit,omitempty"`  // 0 for as many as fit in a page
	Bytes  int    `json:"bytes,omitempty"`  // the size of a page, if it is to be smaller than usual
}

// FindReply is one page of a window.
type FindReply struct {
	Events []Found `json:"events"`
	Next   int     `json:"next,omitempty"` // 0 on the last page
}

// Found is an event in a window.
type Found struct {
	Time    int64       `json:"time"`
	Payload value.Value `json:"payload"`
}

const pageBytes = 4 << 20

// CheckFind returns what is wrong with reading a query's window through a filter.
func CheckFind(a *app.App, spec *app.Action, filter string) error {
	tree, err := siddhiql.ParseQuery(spec.Query.Text)
	if err != nil {
		return err
	}
	if tree.Window == nil {
		return fmt.Errorf("query %s has no window", spec.Table)
	}
	from, err := a.Topic(tree.From.Text)
	if err == nil {
		_, err = (&Plan{In: from.Schema, tree: tree}).compileFilter(filter)
	}
	return err
}

func (p *Plan) compileFilter(filter string) ([]expr.Expr, error) {
	if filter == "" {
		return nil, nil
	}
	tree, err := siddhiql.ParseExpr(filter)
	if err == nil {
		var compiled []expr.Expr
		if compiled, err = conditions(p.scope(), []siddhiql.Expr{tree}); err == nil {
			return compiled, nil
		}
	}
	return nil, fmt.Errorf("the filter: %w", err)
}

func (a *action) find(t *turn.Turn, w *worker, payload value.Value) error {
	var request FindRequest
	decodeErr := payload.Decode(&request)
	filter, err := a.compileFilter(request.Filter)
	if err := cmp.Or(decodeErr, err); err != nil {
		return &turn.Rejection{Err: err}
	}
	b, env, encode := []byte(`{"events":[`), &w.env, a.In.Encoder()
	position, found, next := -1, 0, ""
	for e := range w.runner.Find() {
		if position++; position < request.Skip {
			continue
		}
		if env.Now, env.Time, _ = window.Unpack(e, env.In); !allHold(filter, env) {
			continue
		}
		before := len(b)
		if found > 0 {
			b = append(b, ',')
		}
		b = strconv.AppendInt(append(b, `{"time":`...), e.Time, 10)
		b = append(encode(append(b, `,"payload":`...), env.In), '}')
		if found > 0 && (found == request.Limit || len(b) > min(cmp.Or(request.Bytes, pageBytes), pageBytes)) {
			b, next = b[:before], `,"next":`+strconv.Itoa(position)
			break
		}
		found++
	}
	t.Reply(value.FromValidJSON(wire.View(append(b, "]"+next+"}"...))))
	return nil
}
