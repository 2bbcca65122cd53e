package server

import (
	"context"
	"slices"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/connector/source"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/notify"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// service implements the gRPC service Grainmill on the engine. The HTTP API calls it too, so its errors
// are plain ones with a fault.Class.
type service struct {
	pb.UnimplementedGrainmillServer
	engine   *engine.Engine
	sources  *source.Sources
	stopping context.Context
	streams  *limit.Quota
}

// untilStopping runs a call that may never end by itself, and ends it when the server stops.
func (s *service) untilStopping(ctx context.Context, run func(context.Context) error) error {
	ctx, cancel := notify.Both(ctx, s.stopping)
	defer cancel()
	err := run(ctx)
	if err != nil && s.stopping.Err() != nil {
		return errStopping
	}
	return err
}

// Apps lists the apps that the caller may read. Any right will do to describe one, since its clients need that.
func (s *service) Apps(ctx context.Context, r *pb.AppsRequest) (*pb.AppsResponse, error) {
	who := callerOf(ctx)
	if r.App == "" {
		readable := slices.DeleteFunc(s.engine.Apps(), func(a *app.App) bool { return who.holds(auth.Read, a.Name) != nil })
		return &pb.AppsResponse{Apps: api.Each(readable, api.EncodeApp)}, nil
	}
	if err := who.check(members, r.App); err != nil {
		return nil, err
	}
	a, err := s.engine.App(r.App)
	if err != nil {
		return nil, err
	}
	return &pb.AppsResponse{Apps: []*pb.App{api.EncodeApp(a)}}, nil
}

func (s *service) Wait(ctx context.Context, r *pb.WaitRequest) (*pb.WaitResponse, error) {
	var status *engine.Status
	if err := s.stream(ctx, r.App, func(ctx context.Context) (err error) {
		status, err = s.engine.Wait(ctx, r.App)
		return err
	}); err != nil {
		return nil, err
	}
	return &pb.WaitResponse{
		Blocked: api.Each(status.Blocked, encodeBlocked), BlockedCount: uint64(status.BlockedCount), DeadCount: uint64(status.DeadCount),
	}, nil
}

func (s *service) Status(ctx context.Context, r *pb.StatusRequest) (*pb.StatusResponse, error) {
	status, err := s.engine.Status(ctx, r.App)
	if fault.ClassOf(err) == fault.Failed { // the app does not start, and that is its status
		if a, missing := s.engine.App(r.App); missing == nil {
			return &pb.StatusResponse{App: a.Name, Version: a.Version, Problems: []string{api.Text(err.Error())}}, nil
		}
	}
	if err != nil {
		return nil, err
	}
	response := &pb.StatusResponse{
		App: status.App.Name, Version: status.App.Version, Problems: api.Each(append(status.Problems, s.sources.Problems(r.App)...), api.Text),
		Blocked: api.Each(status.Blocked, encodeBlocked), BlockedCount: uint64(status.BlockedCount), DeadCount: uint64(status.DeadCount),
		Counters: encodeMetrics(status.Counters), Gauges: encodeMetrics(status.Gauges),
		Subscriptions: api.Each(status.Subscriptions, func(s grain.SubscriptionStatus) *pb.StatusResponse_Subscription {
			return &pb.StatusResponse_Subscription{Name: s.Name, Topic: s.Topic, Table: s.Table, Action: s.Action, Lag: s.Lag}
		}),
	}
	for _, table := range status.Tables {
		response.Parked += uint64(table.Parked)
	}
	return response, nil
}

func encodeBlocked(b grain.Blocked) *pb.BlockedGrain {
	return &pb.BlockedGrain{Table: b.Table, Key: []byte(b.Key), Action: b.Action, Error: api.Text(b.Error), Attempts: uint32(b.Attempts)}
}

func encodeMetrics(metrics map[string]float64) map[string]float64 {
	fit := make(map[string]float64, len(metrics))
	for name, n := range metrics {
		fit[api.Text(name)] = n
	}
	return fit
}

func (s *service) DeadLetters(ctx context.Context, r *pb.DeadLettersRequest) (*pb.DeadLettersResponse, error) {
	page, err := s.engine.DeadLetters(ctx, r.App, r.From, int(r.Limit))
	return &pb.DeadLettersResponse{Next: page.Next, Letters: api.Each(page.Letters, func(d engine.DeadLetter) *pb.DeadLetter {
		return &pb.DeadLetter{
			Id: d.ID, Table: d.Table, Key: []byte(d.Key), KeyType: string(d.KeyType), Action: d.Action, Payload: api.EncodeValue(d.Payload),
			Headers: api.EncodeHeaders(d.Headers), Error: api.Text(d.Error), Attempts: uint32(d.Attempts), Time: d.Time,
		}
	})}, err
}

func (s *service) RetryDead(ctx context.Context, r *pb.DeadSelection) (*pb.DeadCount, error) {
	return resolveDead(ctx, r, s.engine.RetryDead)
}

func (s *service) DropDead(ctx context.Context, r *pb.DeadSelection) (*pb.DeadCount, error) {
	return resolveDead(ctx, r, s.engine.DropDead)
}

func resolveDead(ctx context.Context, r *pb.DeadSelection, resolve func(context.Context, string, []string) (int, error)) (*pb.DeadCount, error) {
	if r.All == (len(r.Ids) > 0) {
		return nil, fault.Invalid.Errorf("give either the ids of dead letters, or all")
	}
	count, err := resolve(ctx, r.App, r.Ids)
	return &pb.DeadCount{Count: uint64(count)}, err
}

func (s *service) SetAside(ctx context.Context, r *pb.SetAsideRequest) (*pb.SetAsideResponse, error) {
	return &pb.SetAsideResponse{}, s.engine.SetAside(ctx, grainOf(r))
}
