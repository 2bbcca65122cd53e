package server

import (
	"context"
	"errors"
	"io"

	"github.com/grainmill/grainmill/internal/fault"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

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
