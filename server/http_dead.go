package server

import (
	"context"
	"io"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/show"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

func (r *request) listDead() (any, error) {
	limit, err := r.limit()
	if err != nil {
		return nil, err
	}
	response, err := r.service.DeadLetters(r.ctx, &pb.DeadLettersRequest{App: r.PathValue("app"), From: r.query.Get("from"), Limit: limit})
	if err != nil {
		return nil, err
	}
	letters := page[show.DeadLetter, string]{Items: api.Each(response.Letters, func(d *pb.DeadLetter) show.DeadLetter {
		return show.DeadLetterOf(api.DecodeDeadLetter(d))
	})}
	if response.Next != "" {
		letters.Next = &response.Next
	}
	return letters, nil
}

func (r *request) retryDead() (any, error) { return r.resolveDead(r.service.RetryDead) }
func (r *request) dropDead() (any, error)  { return r.resolveDead(r.service.DropDead) }

func (r *request) resolveDead(resolve func(context.Context, *pb.DeadSelection) (*pb.DeadCount, error)) (any, error) {
	// Ids in a body must not be taken for "all".
	if n, _ := io.CopyN(io.Discard, r.Body, 1); n > 0 {
		return nil, fault.Invalid.Errorf("this takes no body; name dead letters with ?id=, or none for all")
	}
	response, err := resolve(r.ctx, &pb.DeadSelection{App: r.PathValue("app"), Ids: r.query["id"], All: !r.query.Has("id")})
	return show.Count{Count: int(response.GetCount())}, err
}

func (r *request) setAside() (any, error) {
	t, err := r.target()
	if err == nil {
		_, err = r.service.SetAside(r.ctx, &pb.SetAsideRequest{App: t.app, Table: t.Name, Key: t.key})
	}
	return done{}, err
}

func (r *request) retryGrain() (any, error) {
	t, err := r.target()
	if err == nil {
		err = r.server.engine.RetryNow(r.ctx, t.ref())
	}
	return done{}, err
}
