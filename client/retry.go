package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/fault"
)

const (
	firstPause   = 10 * time.Millisecond
	longestPause = 250 * time.Millisecond
	// The server keeps an idempotency key for 24 hours, so a later retry could repeat an effect.
	maxRetryAge = 23 * time.Hour
)

// retrier paces the attempts of one request.
type retrier struct {
	client  *Client
	began   time.Time // on the wall clock, which goes on while the machine sleeps
	failing time.Time
	pause   time.Duration
	cause   error // why the server counts as away
}

func (c *Client) retrier() retrier { return retrier{client: c, began: time.Now().Round(0)} }

// again waits and returns nil if err calls for another attempt. Otherwise it returns the error to report.
func (r *retrier) again(ctx context.Context, err error) error {
	c := r.client
	switch err = api.FromStatus(err); {
	case errors.Is(err, ErrUnavailable) && api.RefusedByTLS(err):
		return api.NewError(fault.Denied, "TLS with "+c.addrs+" failed: "+err.Error())
	case errors.Is(err, ErrUnavailable):
		r.cause = err
		c.conn.hurry.Fire()
	case errors.Is(err, context.Canceled) && ctx.Err() == nil && c.life.Err() != nil:
		return ErrClosed
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return r.giveUp(err)
	default:
		return err
	}
	if r.pause == 0 {
		r.failing = time.Now()
	}
	r.pause = min(max(firstPause, 2*r.pause), longestPause)
	select {
	case <-time.After(r.pause/2 + rand.N(r.pause/2)):
	case <-ctx.Done():
		return r.giveUp(ctx.Err())
	case <-c.life.Done():
		return ErrClosed
	}
	if time.Since(r.failing) >= c.retryFor || time.Since(r.began) >= maxRetryAge {
		return fmt.Errorf("no answer from %s: %w", c.addrs, r.cause)
	}
	return nil
}

func (r *retrier) giveUp(err error) error {
	if r.cause == nil {
		return err
	}
	return fmt.Errorf("%w, with no answer from %s: %w", err, r.client.addrs, r.cause)
}

type method[Request, Response any] = func(context.Context, Request, ...grpc.CallOption) (Response, error)

// retry makes a call that is safe to repeat.
func retry[Request, Response any](ctx context.Context, c *Client, call method[Request, Response], request Request) (Response, error) {
	for r := c.retrier(); ; {
		response, err := call(ctx, request)
		if err == nil {
			return response, nil
		}
		if err := r.again(ctx, err); err != nil {
			return response, err
		}
	}
}

// once makes a call that is not safe to repeat, when a healthy node is there.
func once[Request, Response any](ctx context.Context, c *Client, call method[Request, Response], request Request) (response Response, err error) {
	if err := c.Ping(ctx); err != nil {
		return response, err
	}
	c.conn.awaitHealthy(ctx)
	response, err = call(ctx, request)
	return response, api.FromStatus(err)
}

// follow yields a stream's responses, and opens it again whenever the server has been away. Between
// responses, the caller changes request so that it resumes after the last.
func follow[Request, Response any](
	ctx context.Context, c *Client, open method[Request, grpc.ServerStreamingClient[Response]], request Request,
) iter.Seq2[*Response, error] {
	return func(yield func(*Response, error) bool) {
		streamCtx, cancel := context.WithCancel(ctx)
		defer cancel()
		for r := c.retrier(); ; {
			stream, err := open(streamCtx, request)
			for err == nil {
				var response *Response
				if response, err = stream.Recv(); err == nil {
					if !yield(response, nil) {
						return
					}
					r = retrier{client: c}
				}
			}
			if errors.Is(err, io.EOF) {
				return
			}
			r.began = time.Now() // a read has no idempotency key to outlive
			if err := r.again(ctx, err); err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

// paged yields what the pages hold. Each range over the result calls start for a function that fetches the
// next page and says whether more follow.
func paged[From, To any](convert func(From) To, start func() func() ([]From, bool, error)) iter.Seq2[To, error] {
	return func(yield func(To, error) bool) {
		for next := start(); ; {
			page, more, err := next()
			if err != nil {
				var none To
				yield(none, err)
				return
			}
			for _, x := range page {
				if !yield(convert(x), nil) {
					return
				}
			}
			if !more {
				return
			}
		}
	}
}
