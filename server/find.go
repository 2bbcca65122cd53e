package server

import (
	"cmp"
	"context"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/query"
	"github.com/grainmill/grainmill/internal/show"
	"github.com/grainmill/grainmill/internal/wire"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

func (s *service) Find(r *pb.FindRequest, stream pb.Grainmill_FindServer) error {
	return s.find(stream.Context(), r, stream.Send)
}

func (s *service) find(ctx context.Context, r *pb.FindRequest, send func(*pb.FindResponse) error) error {
	search := engine.Search{App: r.App, Query: r.Query, Filter: r.Filter, Limit: int(r.Limit)}
	if r.Key != nil {
		search.Key = new(string(r.Key))
	}
	return s.stream(ctx, r.App, func(ctx context.Context) error {
		return s.engine.Find(ctx, search, func(page engine.FoundPage) error {
			return send(&pb.FindResponse{Key: wire.Bytes(page.Key), Events: api.Each(page.Events, func(e query.Found) *pb.FindResponse_Event {
				return &pb.FindResponse_Event{Time: e.Time, Payload: api.EncodeValue(e.Payload)}
			})})
		})
	})
}

func (r *request) find() (any, error) {
	a, appErr := r.app()
	skip, skipErr := r.number("skip", 31)
	limit, err := r.limit()
	if err := cmp.Or(appErr, skipErr, err); err != nil {
		return nil, err
	}
	if limit > 0 {
		limit += uint32(skip)
	}
	search := &pb.FindRequest{App: a.Name, Query: r.PathValue("query"), Filter: r.query.Get("filter"), Limit: limit}
	keys, err := a.QueryKeys(search.Query)
	if err == nil && r.query.Has("key") {
		search.Key, err = parseKey(keys, r.query.Get("key"))
	}
	if err == nil {
		err = r.service.find(r.ctx, search, func(response *pb.FindResponse) error {
			skipped := min(skip, uint64(len(response.Events)))
			skip, response.Events = skip-skipped, response.Events[skipped:]
			return r.stream(api.Each(api.DecodeFound(response), func(e api.Found) any { return show.FoundOf(keys, e) })...)
		})
	}
	if err != nil {
		return nil, err
	}
	return nil, r.stream() // an empty window is a stream too
}
