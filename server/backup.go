package server

import (
	"bufio"
	"context"
	"net/http"
	"slices"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/notify"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

type writerFunc func([]byte) error

func (f writerFunc) Write(b []byte) (int, error) { return len(b), f(b) }

// backUp gives send a backup in pieces, which it must not keep.
func (s *Server) backUp(ctx context.Context, send writerFunc) error {
	ctx, cancel := notify.Both(ctx, s.stopping)
	defer cancel()
	w := bufio.NewWriterSize(send, api.BatchBytes)
	if err := s.engine.Backup(ctx, w); err != nil {
		return err
	}
	return w.Flush()
}

func (a *admin) Backup(_ *pb.BackupRequest, stream pb.Admin_BackupServer) error {
	return a.server.backUp(stream.Context(), func(b []byte) error {
		for piece := range slices.Chunk(b, api.BatchBytes) {
			if err := stream.Send(&pb.BackupResponse{Data: slices.Clone(piece)}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *request) backup() (any, error) {
	err := r.server.backUp(r.ctx, func(b []byte) error {
		r.streamed = true
		r.w.Header().Set("Content-Type", "application/octet-stream")
		_, err := r.w.Write(b)
		return err
	})
	if err != nil && r.streamed {
		r.server.config.Logger.Warn("a backup broke off", "error", err)
		panic(http.ErrAbortHandler) // the status has gone out, and the body must not look whole
	}
	return nil, err
}
