package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/wire"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// App describes the running version of an app: its Name, Version, Topics and Tables.
type App = api.App

// Status is how an app is doing: the lag of its Subscriptions, the messages Parked at slow grains, its first
// Blocked grains, BlockedCount, DeadCount, its handlers' Counters and Gauges, and Problems that keep it from running.
type Status = api.Status

// Settled is what remains when an app has nothing left to do: its first Blocked grains, BlockedCount and
// DeadCount.
type Settled = api.Settled

// BlockedGrain is the Table, Key and Action of a message that keeps failing, its Error and its Attempts.
type BlockedGrain = api.BlockedGrain

// DeadLetter is a message that was set aside: its ID, Table, Key, Action, Payload and Headers, the Error,
// its Attempts and the Time.
type DeadLetter = api.DeadLetter

// Apps describes the server's apps.
func (c *Client) Apps(ctx context.Context) ([]App, error) {
	response, err := retry(ctx, c, c.rpc.Apps, &pb.AppsRequest{})
	return api.Each(response.GetApps(), api.DecodeApp), err
}

// App describes one app.
func (c *Client) App(ctx context.Context, name string) (App, error) {
	response, err := retry(ctx, c, c.rpc.Apps, &pb.AppsRequest{App: name})
	if err != nil {
		return App{}, err
	}
	if name == "" || len(response.Apps) != 1 {
		return App{}, fmt.Errorf("app %q: %w", name, ErrNotFound)
	}
	return api.DecodeApp(response.Apps[0]), nil
}

// Wait flushes this client's appends to an app, and returns once the app has nothing left to do but timers.
// The error wraps [ErrBlocked] or [ErrDeadLetters] if those remain; [Client.Settle] leaves that to you.
func (c *Client) Wait(ctx context.Context, app string) error {
	settled, err := c.Settle(ctx, app)
	if err != nil {
		return err
	}
	var errs []error
	if settled.BlockedCount > 0 {
		named := api.Each(settled.Blocked[:min(len(settled.Blocked), 10)], func(b BlockedGrain) string {
			return fmt.Sprintf("%s %q in %s: %s", b.Table, b.Key, b.Action, b.Error)
		})
		errs = append(errs, fmt.Errorf("app %s: %d %w: %s", app, settled.BlockedCount, ErrBlocked, strings.Join(named, "; ")))
	}
	if settled.DeadCount > 0 {
		errs = append(errs, fmt.Errorf("app %s: %d %w", app, settled.DeadCount, ErrDeadLetters))
	}
	return errors.Join(errs...)
}

// Settle is Wait that returns what remains instead of failing.
func (c *Client) Settle(ctx context.Context, app string) (Settled, error) {
	for _, t := range c.topicsOf(app) {
		if err := t.Flush(ctx); err != nil {
			return Settled{}, err
		}
	}
	response, err := retry(ctx, c, c.rpc.Wait, &pb.WaitRequest{App: app})
	if err != nil {
		return Settled{}, err
	}
	return api.DecodeSettled(response), nil
}

func (c *Client) topicsOf(app string) (topics []*Topic) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.topics {
		if t.app == app {
			topics = append(topics, t)
		}
	}
	return topics
}

// Status reports how an app is doing.
func (c *Client) Status(ctx context.Context, app string) (Status, error) {
	response, err := retry(ctx, c, c.rpc.Status, &pb.StatusRequest{App: app})
	if err != nil {
		return Status{}, err
	}
	return api.DecodeStatus(response), nil
}

// DeadLetters yields an app's dead letters. An error ends the sequence.
func (c *Client) DeadLetters(ctx context.Context, app string) iter.Seq2[DeadLetter, error] {
	return paged(api.DecodeDeadLetter, func() func() ([]*pb.DeadLetter, bool, error) {
		request := &pb.DeadLettersRequest{App: app}
		return func() ([]*pb.DeadLetter, bool, error) {
			page, err := retry(ctx, c, c.rpc.DeadLetters, request)
			request.From = page.GetNext()
			return page.GetLetters(), request.From != "", err
		}
	})
}

// DeadSelection picks dead letters: those with these IDs, or All.
type DeadSelection struct {
	IDs []string
	All bool
}

// RetryDead puts dead letters back in their grains' mailboxes, and returns how many. A second attempt could
// pick other letters, so if the server goes away during the call, it returns [ErrUnavailable].
func (c *Client) RetryDead(ctx context.Context, app string, which DeadSelection) (int, error) {
	response, err := once(ctx, c, c.rpc.RetryDead, &pb.DeadSelection{App: app, Ids: which.IDs, All: which.All})
	return int(response.GetCount()), err
}

// DropDead deletes dead letters, and returns how many. Like RetryDead, it makes one attempt.
func (c *Client) DropDead(ctx context.Context, app string, which DeadSelection) (int, error) {
	response, err := once(ctx, c, c.rpc.DropDead, &pb.DeadSelection{App: app, Ids: which.IDs, All: which.All})
	return int(response.GetCount()), err
}

// SetAside moves a blocked grain's first message to the dead letters. Like [Client.RetryDead], it makes one
// attempt.
func (t *Table) SetAside(ctx context.Context, key string) error {
	_, err := once(ctx, t.client, t.client.rpc.SetAside, &pb.SetAsideRequest{App: t.app, Table: t.name, Key: wire.Bytes(key)})
	return err
}
