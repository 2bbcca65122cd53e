package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/show"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// done is the body of an answer that has nothing to say.
type done struct{}

// page is part of a range. Next, if there is more, is the from of the next request.
type page[Item, Position any] struct {
	Items []Item    `json:"items"`
	Next  *Position `json:"next,omitempty"`
}

func (r *request) healthy() (any, error) { return map[string]string{"status": "ok"}, nil }

func (r *request) ready() (any, error) {
	if r.server.stopping.Err() != nil || !r.server.engine.Ready() {
		return withStatus{http.StatusServiceUnavailable, failure{"this node cannot serve its apps now", "unavailable"}}, nil
	}
	return r.healthy()
}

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

// deploy takes app.yaml as the body, or a form of app.yaml and then each plugin's binary.
func (r *request) deploy() (any, error) {
	name, definition := "app.yaml", io.Reader(r.Body)
	form, err := r.MultipartReader()
	if err == nil {
		part, err := form.NextPart()
		if err != nil {
			return nil, fault.Invalid.Errorf("read form: %w", err)
		}
		name, definition = cmp.Or(part.FileName(), name), part
	}
	source, err := io.ReadAll(io.LimitReader(definition, limit.AppFile+1))
	if err != nil {
		return nil, fault.Invalid.Errorf("read %s: %w", name, err)
	}
	var descriptors []byte
	part, err := nextPart(form)
	if err == nil && part != nil && part.FormName() == "descriptors" {
		if descriptors, err = io.ReadAll(io.LimitReader(part, limit.Batch)); err == nil {
			part, err = nextPart(form)
		}
	}
	if err != nil {
		return nil, fault.Invalid.Errorf("read form: %w", err)
	}
	u, err := r.server.newUpload(r.ctx, name, source, descriptors)
	if err != nil {
		return nil, err
	}
	defer u.discard()
	if err := receiveParts(form, part, u); err != nil {
		return nil, err
	}
	deployed, err := r.server.deployUpload(r.ctx, u, r.query["drop"])
	return api.DecodeApp(deployed), err
}

// nextPart returns nil at the end of a form, or if there is no form.
func nextPart(form *multipart.Reader) (*multipart.Part, error) {
	if form == nil {
		return nil, nil
	}
	part, err := form.NextPart()
	if err == io.EOF { // a form that is cut off gives an error that wraps io.EOF
		return nil, nil
	}
	return part, err
}

func receiveParts(form *multipart.Reader, part *multipart.Part, u *upload) (err error) {
	for part != nil {
		if err := u.nextBinary(); err != nil {
			return err
		}
		if _, err := io.Copy(u, part); errors.Is(err, io.ErrUnexpectedEOF) {
			return fault.Invalid.Errorf("read form: %w", err)
		} else if err != nil {
			return err
		}
		if part, err = nextPart(form); err != nil {
			return fault.Invalid.Errorf("read form: %w", err)
		}
	}
	return nil
}

func (r *request) removeApp() (any, error) {
	return done{}, r.server.remove(r.ctx, r.PathValue("app"))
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
	}{failure{fmt.Sprintf("%d blocked grains and %d dead letters remain", remains.BlockedCount, remains.DeadCount), "refused"}, remains}}, nil
}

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

func (r *request) deadSelection() (*pb.DeadSelection, error) {
	// Ids in a body must not be taken for "all".
	if n, _ := io.CopyN(io.Discard, r.Body, 1); n > 0 {
		return nil, fault.Invalid.Errorf("this takes no body; name dead letters with ?id=, or none for all")
	}
	return &pb.DeadSelection{App: r.PathValue("app"), Ids: r.query["id"], All: !r.query.Has("id")}, nil
}

func (r *request) retryDead() (any, error) {
	selection, err := r.deadSelection()
	if err != nil {
		return nil, err
	}
	response, err := r.service.RetryDead(r.ctx, selection)
	return show.Count{Count: int(response.GetCount())}, err
}

func (r *request) dropDead() (any, error) {
	selection, err := r.deadSelection()
	if err != nil {
		return nil, err
	}
	response, err := r.service.DropDead(r.ctx, selection)
	return show.Count{Count: int(response.GetCount())}, err
}
