package client

import (
	"context"
	"iter"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/wire"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// DeadLetter is a message that was set aside:
//
//	ID                 string
//	Table, Key, Action string
//	KeyType            KeyType // the table's, or the topic's for an event that could not be routed
//	Payload            Value
//	Headers            map[string]string
//	Error              string
//	Attempts           int
//	Time               time.Time
type DeadLetter = api.DeadLetter

// DeadLetters yields an app's dead letters. An error ends the sequence.
func (c *Client) DeadLetters(ctx context.Context, app string) iter.Seq2[DeadLetter, error] {
	return paged(api.DecodeDeadLetter, func() func() ([]*pb.DeadLetter, bool, error) {
		request := &pb.DeadLettersRequest{App: app}
		return func() ([]*pb.DeadLetter, bool, error) {
			page, err := retry(ctx, c, c.rpc.DeadLetters, request)
			request.From = page.GetNext()
			return page.GetLetters(), request.From != "", err
		}
	})
}

// DeadSelection picks dead letters: those with these IDs, or All.
type DeadSelection struct {
	IDs []string
	All bool
}

// RetryDead puts dead letters back in their grains' mailboxes, and returns how many. A second attempt could
// pick other letters, so if the server goes away during the call, it returns [ErrUnavailable].
func (c *Client) RetryDead(ctx context.Context, app string, which DeadSelection) (int, error) {
	response, err := once(ctx, c, c.rpc.RetryDead, &pb.DeadSelection{App: app, Ids: which.IDs, All: which.All})
	return int(response.GetCount()), err
}

// DropDead deletes dead letters, and returns how many. Like RetryDead, it makes one attempt.
func (c *Client) DropDead(ctx context.Context, app string, which DeadSelection) (int, error) {
	response, err := once(ctx, c, c.rpc.DropDead, &pb.DeadSelection{App: app, Ids: which.IDs, All: which.All})
	return int(response.GetCount()), err
}

// SetAside moves a blocked grain's first message to the dead letters. Like [Client.RetryDead], it makes one
// attempt.
func (t *Table) SetAside(ctx context.Context, key string) error {
	_, err := once(ctx, t.client, t.client.rpc.SetAside, &pb.SetAsideRequest{App: t.app, Table: t.name, Key: wire.Bytes(key)})
	return err
}
