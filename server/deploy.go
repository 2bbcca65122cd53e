package server

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/build"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/space"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// Deploy switches to the app in an app.yaml, or in a directory that holds one. It builds the plugins, unless
// [Config] has Actions. Drop names what the new version lacks and whose data may go. If the version is
// refused, the error is [client.ErrRefused] and the old one keeps running.
func (s *Server) Deploy(ctx context.Context, path string, drop ...string) (client.App, error) {
	file, source, err := appfile.Read(path)
	if err != nil {
		return client.App{}, err
	}
	return s.DeploySource(ctx, file, source, drop...)
}

// DeploySource is Deploy for the text of an app file. Plugins' paths are relative to the directory of name.
func (s *Server) DeploySource(ctx context.Context, name string, source []byte, drop ...string) (client.App, error) {
	d := engine.Deployment{Drop: drop}
	if s.config.Actions != nil {
		a, err := appfile.Parse(name, source)
		if err != nil {
			return client.App{}, err
		}
		d.App = a
	} else {
		bundle, err := build.FromSource(ctx, name, source)
		if err != nil {
			return client.App{}, err
		}
		defer bundle.Close()
		d.App, d.Binaries = bundle.App, bundle.Binaries
	}
	deployed, err := s.deploy(ctx, d)
	if class := fault.ClassOf(err); class != fault.Internal { // as the client gives it, for errors.Is
		err = api.NewError(class, err.Error())
	}
	return api.DecodeApp(deployed), err
}

func (s *Server) deploy(ctx context.Context, d engine.Deployment) (*pb.App, error) {
	deployed, err := s.switchTo(ctx, d)
	if err != nil {
		return nil, err
	}
	return api.EncodeApp(deployed), nil
}

// uploadDirs names the directories of uploads. They are in the data directory, where the next start finds
// what a killed server has left.
const uploadDirs = "deploy-*.incoming"

func (s *Server) removeUploads() error {
	left, err := fs.Glob(os.DirFS(s.config.Data), uploadDirs)
	for _, name := range left {
		err = errors.Join(err, os.RemoveAll(filepath.Join(s.config.Data, name)))
	}
	return err
}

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
		return fault.Invalid.Errorf("the app names %d plugins, and more binaries were sent", len(u.app.Plugins))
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

// admin implements the gRPC service Admin.
type admin struct {
	pb.UnimplementedAdminServer
	server *Server
}

func (a *admin) Deploy(stream pb.Admin_DeployServer) error {
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	definition := first.GetDefinition()
	if definition == nil {
		return fault.Invalid.Errorf("a deploy begins with its definition")
	}
	u, err := a.server.newUpload(stream.Context(), definition.Name, definition.Source, definition.Descriptors)
	if err != nil {
		return err
	}
	defer u.discard()
	if err := receiveBinaries(stream, u); err != nil {
		return err
	}
	deployed, err := a.server.deployUpload(stream.Context(), u, definition.Drop)
	if err != nil {
		return err
	}
	return stream.SendAndClose(&pb.DeployResponse{App: deployed})
}

func receiveBinaries(stream pb.Admin_DeployServer, u *upload) error {
	for {
		request, err := stream.Recv()
		switch chunk, begun := request.GetChunk(), len(u.binaries); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case chunk == nil || int(chunk.Plugin) < begun-1 || int(chunk.Plugin) > begun:
			err = fault.Invalid.Errorf("after the definition come the plugins' binaries, in order, and none of them empty")
		case int(chunk.Plugin) == begun:
			err = u.nextBinary()
		}
		if err == nil {
			_, err = u.Write(request.GetChunk().Data)
		}
		if err != nil {
			return err
		}
	}
}

func (a *admin) Remove(ctx context.Context, r *pb.RemoveRequest) (*pb.RemoveResponse, error) {
	return &pb.RemoveResponse{}, a.server.remove(ctx, r.App)
}
