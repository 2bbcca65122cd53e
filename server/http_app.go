package server

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/plural"
	"github.com/grainmill/grainmill/internal/show"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

func (r *request) app() (*app.App, error) { return r.server.engine.App(r.PathValue("app")) }

func (r *request) listApps() (any, error) {
	response, err := r.service.Apps(r.ctx, &pb.AppsRequest{})
	return page[api.App, string]{Items: api.Each(response.GetApps(), api.DecodeApp)}, err
}

func (r *request) describeApp() (any, error) {
	a, err := r.app()
	if err != nil {
		return nil, err
	}
	return api.DecodeApp(api.EncodeApp(a)), nil
}

func (r *request) status() (any, error) {
	a, err := r.app()
	if err != nil {
		return nil, err
	}
	response, err := r.service.Status(r.ctx, &pb.StatusRequest{App: a.Name})
	if err != nil {
		return nil, err
	}
	return show.StatusOf(a, api.DecodeStatus(response)), nil
}

func (r *request) wait() (any, error) {
	a, appErr := r.app()
	allowDead, err := r.flag("allow_dead")
	if err := cmp.Or(appErr, err); err != nil {
		return nil, err
	}
	response, err := r.service.Wait(r.ctx, &pb.WaitRequest{App: a.Name})
	if err != nil && r.ctx.Err() != nil {
		return nil, fault.Unavailable.Errorf("timed out with %s still at work", a.Name)
	} else if err != nil {
		return nil, err
	}
	remains := show.RemainsOf(a, api.DecodeSettled(response))
	if remains.BlockedCount == 0 && (remains.DeadCount == 0 || allowDead) {
		return remains, nil
	}
	return withStatus{http.StatusConflict, struct {
		failure
		show.Remains
	}{failure{fmt.Sprintf("%s and %s remain", plural.Of(remains.BlockedCount, "blocked grain"), plural.Of(remains.DeadCount, "dead letter")), "refused"}, remains}}, nil
}
