package client

import (
	"context"
	"errors"
	"io"
	"iter"
	"math"

	"google.golang.org/grpc"

	"github.com/grainmill/grainmill/internal/api"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// Found is an event in a query's window:
//
//	Key     string // of its partition
//	Time    time.Time
//	Payload Value
type Found = api.Found

// Search selects events in a query's windows. The zero Search selects all.
type Search struct {
	Key    *string // of one partition
	Filter string  // a SiddhiQL condition on the fields of the query's input, such as "amount > 100"
	Limit  int     // the most events to yield; 0 for all
}

// Find yields the events that a query's windows hold, partition by partition in key order. An error ends
// the sequence. A window moves on, so Find cannot resume: if the server goes away after the first event,
// the error is [ErrUnavailable].
func (c *Client) Find(ctx context.Context, app, query string, s Search) iter.Seq2[Found, error] {
	request := &pb.FindRequest{App: app, Query: query, Filter: s.Filter, Limit: uint32(min(max(s.Limit, 0), math.MaxInt32))}
	if s.Key != nil {
		request.Key = append([]byte{}, *s.Key...)
	}
	return func(yield func(Found, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var stream pb.Grainmill_FindClient
		response, err := retry(ctx, c, func(ctx context.Context, r *pb.FindRequest, options ...grpc.CallOption) (_ *pb.FindResponse, err error) {
			if stream, err = c.rpc.Find(ctx, r, options...); err != nil {
				return nil, err
			}
			return stream.Recv()
		}, request)
		for ; err == nil; response, err = stream.Recv() {
			for _, e := range api.DecodeFound(response) {
				if !yield(e, nil) {
					return
				}
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(Found{}, api.FromStatus(err))
		}
	}
}
