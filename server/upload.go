package server

import (
	"context"
	"os"
	"path/filepath"
	"strconv"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/plural"
	"github.com/grainmill/grainmill/internal/space"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// upload is a version of an app that is arriving over the network.
type upload struct {
	disk     *space.Gauge
	app      *app.App
	dir      string
	binaries []string
	last     *os.File
	written  int // to last
}

func (s *Server) newUpload(ctx context.Context, name string, source, descriptors []byte) (*upload, error) {
	a, err := appfile.ParseUpload(name, source, descriptors)
	if err != nil {
		return nil, err
	}
	if err := callerOf(ctx).holds(auth.Admin, a.Name); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(s.config.Data, uploadDirs)
	return &upload{disk: s.engine.Node().Disk(), app: a, dir: dir}, err
}

// nextBinary makes Write go to the next plugin.
func (u *upload) nextBinary() (err error) {
	if len(u.binaries) == len(u.app.Plugins) {
		return fault.Invalid.Errorf("the app names %s, and more binaries were sent", plural.Of(len(u.app.Plugins), "plugin"))
	}
	if err := u.closeBinary(); err != nil {
		return err
	}
	path := filepath.Join(u.dir, strconv.Itoa(len(u.binaries)))
	u.binaries, u.written = append(u.binaries, path), 0
	u.last, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	return err
}

func (u *upload) Write(data []byte) (int, error) {
	if u.written += len(data); u.written > limit.Plugin {
		return 0, fault.Invalid.Errorf("a plugin's binary is over the limit of %d bytes", limit.Plugin)
	}
	if int64(len(data)) > u.disk.Spare() {
		return 0, fault.Full.Errorf("the server's disk is too full for a plugin's binary")
	}
	return u.last.Write(data)
}

func (u *upload) closeBinary() (err error) {
	if u.last != nil {
		err, u.last = u.last.Close(), nil
	}
	return err
}

func (u *upload) discard() {
	_ = u.closeBinary()
	_ = os.RemoveAll(u.dir)
}

func (s *Server) deployUpload(ctx context.Context, u *upload, drop []string) (*pb.App, error) {
	if err := u.closeBinary(); err != nil {
		return nil, err
	}
	if len(u.binaries) < len(u.app.Plugins) {
		return nil, fault.Invalid.Errorf("no binary was sent for plugin %s", u.app.Plugins[len(u.binaries)].Path)
	}
	return s.deploy(ctx, engine.Deployment{App: u.app, Binaries: u.binaries, Drop: drop})
}
