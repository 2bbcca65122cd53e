package server

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/build"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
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
