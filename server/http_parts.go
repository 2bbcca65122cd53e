package server

import (
	"cmp"
	"encoding/hex"
	"slices"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/table"
)

// part is a list, a map or a timer of a grain, or a call whose reply it awaits.
type part struct {
	Kind    string       `json:"kind"`
	Name    string       `json:"name"`
	Length  int          `json:"length,omitempty"`
	Due     int64        `json:"due,omitempty"`
	Every   int64        `json:"every,omitempty"`
	Action  string       `json:"action,omitempty"`
	Payload *value.Value `json:"payload,omitempty"`
}

func (r *request) listParts() (any, error) {
	a, appErr := r.app()
	t, targetErr := r.target()
	limit, err := r.limit()
	if err := cmp.Or(appErr, targetErr, err); err != nil {
		return nil, err
	}
	from, err := hex.DecodeString(r.query.Get("from"))
	if err != nil {
		return nil, fault.Invalid.Errorf("from is not the next of an earlier page")
	}
	found, err := r.server.engine.Parts(r.ctx, t.ref(), string(from), int(limit))
	out := page[part, string]{Items: []part{}}
	for _, p := range found.Parts {
		out.Items = append(out.Items, partOf(a, p))
	}
	if found.Next != "" {
		out.Next = new(hex.EncodeToString([]byte(found.Next)))
	}
	return out, err
}

func partOf(a *app.App, p table.Part) part {
	switch {
	case p.List:
		return part{Kind: "list", Name: p.Name, Length: p.Len}
	case p.Timer == nil:
		return part{Kind: "map", Name: p.Name, Length: p.Len}
	}
	out := part{Kind: "timer", Name: p.Name, Due: p.Timer.Due, Every: p.Timer.Every, Payload: &p.Timer.Payload}
	if p.Timer.IsCall() {
		out.Kind, out.Name = "call", hex.EncodeToString([]byte(p.Name[1:]))
	}
	if i := slices.IndexFunc(a.Actions, func(x *app.Action) bool { return x.ID == p.Timer.Action }); i >= 0 {
		out.Action = a.Actions[i].Name
	}
	return out
}
