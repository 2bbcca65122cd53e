package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/ingest"
	"github.com/grainmill/grainmill/internal/show"
)

// commitEvery is how often a consumer's position is stored while it reads.
const commitEvery = time.Second

func readCommand() *cobra.Command {
	var (
		from, after, consumer string
		follow                bool
		limit                 int
	)
	cmd := &cobra.Command{
		Use:     "read APP TOPIC",
		Short:   "Print a topic's events",
		Example: "  grainmill read bank payments --from 10m --follow",
		Args:    exactly(2),
		RunE: withApp(func(ctx context.Context, a remoteApp, args []string) error {
			model, err := a.Topic(args[0])
			if err != nil {
				return err
			}
			topic := a.client.Topic(a.Name, model.Name)
			start, err := startOf(ctx, topic, from, after, consumer)
			if err != nil {
				return err
			}
			events := topic.Read(ctx, start)
			if follow {
				events = topic.Follow(ctx, start)
			}
			printed := startCommitter(ctx, topic, consumer)
			for e, readErr := range events {
				if err = readErr; err == nil {
					err = output.Encode(show.EventOf(model.KeyType, e))
				}
				if err == nil && (follow || consumer != "") {
					err = stdout.Flush()
				}
				if err != nil {
					break
				}
				printed.reach(e.Position)
				if limit--; limit == 0 {
					break
				}
			}
			if follow {
				err = unlessInterrupted(ctx, err)
			}
			return errors.Join(err, printed.finish())
		}),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&follow, "follow", "f", false, "wait for new events")
	flags.StringVar(&from, "from", "oldest", "oldest, now, a `TIME` (RFC 3339, a date or Unix ms) or an age such as 10m or 7d")
	flags.StringVar(&after, "after", "", "begin after the event with this `POSITION`")
	flags.StringVar(&consumer, "consumer", "", "resume where the consumer `NAME` stopped, and have the server keep its position")
	flags.IntVar(&limit, "limit", 0, "print at most `N` events")
	cmd.MarkFlagsMutuallyExclusive("from", "after")
	return cmd
}

// startOf prefers a position that was given, then the consumer's, then from.
func startOf(ctx context.Context, topic *client.Topic, from, after, consumer string) (client.Start, error) {
	start, err := ingest.Start(from)
	if err == nil && after == "" && consumer != "" {
		after, err = topic.Position(ctx, consumer)
	}
	switch {
	case after != "":
		return client.After(after), err
	case start.GetNow():
		return client.Now(), err
	case start.GetTime() != 0:
		return client.Since(time.UnixMilli(start.GetTime())), err
	}
	return client.Oldest(), err
}

// committer stores the position of the last event printed, now and then, and at the end.
type committer struct {
	latest chan string
	stop   chan struct{}
	result chan error
}

// startCommitter returns nil, which does nothing, if there is no consumer.
func startCommitter(ctx context.Context, topic *client.Topic, consumer string) *committer {
	if consumer == "" {
		return nil
	}
	c := &committer{latest: make(chan string, 1), stop: make(chan struct{}), result: make(chan error)}
	go func() {
		var err error
		for stopped := false; !stopped; {
			select {
			case <-time.After(commitEvery):
			case <-c.stop:
				stopped = true
			}
			select {
			case position := <-c.latest:
				err = topic.Commit(context.WithoutCancel(ctx), consumer, position)
			default:
			}
		}
		c.result <- err
	}()
	return c
}

func (c *committer) reach(position string) {
	if c == nil {
		return
	}
	select {
	case <-c.latest:
	default:
	}
	c.latest <- position
}

func (c *committer) finish() error {
	if c == nil {
		return nil
	}
	close(c.stop)
	return <-c.result
}
