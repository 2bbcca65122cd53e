package client

import (
	"context"
	"errors"
	"io"
	"os"

	"google.golang.org/grpc"

	"github.com/grainmill/grainmill/internal/api"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// Deployment is a version of an app.
type Deployment struct {
	Name     string   // the definition's file name, for error messages
	Source   []byte   // the text of app.yaml
	Binaries []string // a local executable for each of its plugins, in order
	// Descriptors is what its protos compile to, if it has any: a FileDescriptorSet with all its imports.
	Descriptors []byte
	// Drop names the tables, topics, subscriptions and actions that this version lacks and whose data may go.
	Drop []string
}

// Deploy uploads a version and switches to it. If it is refused, the old version keeps running. It needs the
// admin token, and makes one attempt, so that it cannot undo a later deploy.
func (c *Client) Deploy(ctx context.Context, d Deployment) (App, error) {
	response, err := once(ctx, c, c.upload, d)
	if err != nil {
		return App{}, err
	}
	return api.DecodeApp(response.App), nil
}

func (c *Client) upload(ctx context.Context, d Deployment, _ ...grpc.CallOption) (*pb.DeployResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := pb.NewAdminClient(c.conn).Deploy(ctx)
	if err != nil {
		return nil, err
	}
	definition := &pb.DeployRequest_Definition{Name: api.Text(d.Name), Source: d.Source, Drop: d.Drop, Descriptors: d.Descriptors}
	err = stream.Send(&pb.DeployRequest{Part: &pb.DeployRequest_Definition_{Definition: definition}})
	for i := 0; i < len(d.Binaries) && err == nil; i++ {
		err = uploadBinary(stream, i, d.Binaries[i])
	}
	if err != nil && !errors.Is(err, io.EOF) { // at EOF the server has answered early
		return nil, err
	}
	return stream.CloseAndRecv()
}

func uploadBinary(stream pb.Admin_DeployClient, plugin int, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for {
		data := make([]byte, api.BatchBytes)
		n, err := file.Read(data)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		chunk := &pb.DeployRequest_Chunk{Plugin: uint32(plugin), Data: data[:n]}
		if err := stream.Send(&pb.DeployRequest{Part: &pb.DeployRequest_Chunk_{Chunk: chunk}}); err != nil {
			return err
		}
	}
}

// Remove deletes an app with all of its data. It needs the admin token, and makes one attempt.
func (c *Client) Remove(ctx context.Context, app string) error {
	_, err := once(ctx, c, pb.NewAdminClient(c.conn).Remove, &pb.RemoveRequest{App: app})
	return err
}
