package shard

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

func TestAFreezeHoldsCommandsBackUntilTheLastThaw(t *testing.T) {
	t.Parallel()
	c, m := newCluster(t, 3, Config{})
	s := c.leader(m...).Shard
	first, err := s.Freeze(t.Context(), time.Hour)
	check(t, err)
	second, err := s.Freeze(t.Context(), time.Hour)
	check(t, err)
	for _, pin := range []*Pin{first, second} {
		brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		if _, err := s.Propose(brief, []byte("held")); !errors.Is(err, ErrUnknown) {
			t.Errorf("a proposal to a frozen shard gives %v", err)
		}
		cancel()
		check(t, s.Barrier(bounded(t)))
		check(t, pin.Thaw(bounded(t)))
	}
	proposeMany(t, s, "a", 1, 0)
}

func TestAFreezeEndsByItself(t *testing.T) {
	t.Parallel()
	c, m := newCluster(t, 3, Config{})
	leader := c.leader(m...)
	expired, err := leader.Freeze(t.Context(), 20*time.Millisecond)
	check(t, err)
	proposeMany(t, leader.Shard, "a", 1, 0)
	if err := expired.Thaw(bounded(t)); !errors.Is(err, ErrChanged) {
		t.Errorf("a pin that is out of date gives %v", err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	abandoned, err := leader.Freeze(ctx, time.Hour)
	check(t, err)
	cancel()
	proposeMany(t, leader.Shard, "b", 1, 0)
	if err := abandoned.Read(t.Context(), nil); !errors.Is(err, ErrClosed) {
		t.Errorf("reading a pin that has ended gives %v", err)
	}

	deposed, err := leader.Freeze(t.Context(), time.Hour)
	check(t, err)
	c.isolate(leader)
	if deposed.Thaw(bounded(t)) == nil {
		t.Error("a leader that is cut off vouches for its pin")
	}
	reading := make(chan struct{})
	go deposed.Read(t.Context(), func(ctx context.Context, _ pebble.Reader) error { //nolint:errcheck // it has none to give
		close(reading)
		<-ctx.Done()
		return nil
	})
	<-reading
	check(t, leader.Close())
}
