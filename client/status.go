package client

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/grainmill/grainmill/internal/api"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// Status is how an app is doing:
//
//	App           string
//	Version       uint64
//	Subscriptions []Subscription
//	Parked        int                // messages that wait on disk at slow or blocked grains
//	Blocked       []BlockedGrain     // the first of them
//	BlockedCount  int
//	DeadCount     int
//	Counters      map[string]float64 // of its handlers
//	Gauges        map[string]float64
//	Problems      []string           // why the app, or a plugin of it, is not running
type Status = api.Status

// Subscription is how far a subscription has come:
//
//	Name, Topic, Table, Action string
//	Lag                        uint64 // the events that it has yet to take
type Subscription = api.Subscription

// Settled is what remains when an app has nothing left to do:
//
//	Blocked      []BlockedGrain // the first of them
//	BlockedCount int
//	DeadCount    int
type Settled = api.Settled

// BlockedGrain is a grain whose first message keeps failing:
//
//	Table, Key, Action string
//	Error              string
//	Attempts           int
type BlockedGrain = api.BlockedGrain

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
