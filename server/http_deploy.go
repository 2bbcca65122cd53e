package server

import (
	"cmp"
	"errors"
	"io"
	"mime/multipart"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
)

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
