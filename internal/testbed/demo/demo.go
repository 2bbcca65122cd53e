// Package demo is an app that tests of the APIs share. Its directory can be deployed as it is.
package demo

import (
	_ "embed"
	"errors"

	"github.com/grainmill/grainmill/handler"
)

// YAML is the text of app.yaml.
//
//go:embed app.yaml
var YAML string

// Actions are the app's actions, all of the table counters.
var Actions = handler.Actions{
	"add":      handler.Typed(add),
	"work":     handler.Typed(work),
	"remember": handler.Typed(remember),
	"echo": func(g *handler.Grain, m handler.Message) error {
		g.Reply(m.Payload)
		return nil
	},
	"headers": func(g *handler.Grain, m handler.Message) error {
		g.Reply(handler.JSON(m.Headers))
		return nil
	},
	// hold replies with what a later release is given.
	"hold": func(g *handler.Grain, _ handler.Message) error {
		g.SetValue(handler.Text(g.DeferReply()))
		return nil
	},
	"release": func(g *handler.Grain, m handler.Message) error {
		g.ReplyTo(g.Value().Text(), m.Payload)
		return nil
	},
}

// add adds n to the grain's value, and replies with the sum.
func add(g *handler.Grain, _ handler.Message, p struct{ N int64 }) error {
	sum := handler.Int(g.Value().Int() + p.N)
	g.SetValue(sum)
	g.Reply(sum)
	g.Count("additions", 1)
	return nil
}

// work fails or rejects as it is told, unless the table plain has a grain "fixed". Otherwise it adds 1.
func work(g *handler.Grain, m handler.Message, p struct{ Fail, Reject string }) error {
	switch fixed := g.Lookup("plain", "fixed").Exists(); {
	case p.Fail != "" && !fixed:
		return errors.New(p.Fail)
	case p.Reject != "" && !fixed:
		return handler.Reject(errors.New(p.Reject))
	}
	return add(g, m, struct{ N int64 }{1})
}

// remember appends to the list history.
func remember(g *handler.Grain, _ handler.Message, items []handler.Value) error {
	for _, item := range items {
		g.List("history").Append(item)
	}
	return nil
}
