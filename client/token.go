package client

import (
	"context"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/auth"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// Token gives rights on apps to whoever shows its secret:
//
//	Name        string
//	Rights      []Right
//	Apps        []string // or AllApps
//	Certificate bool     // it has no secret, and goes to the client certificates whose common name is Name
//	Created     int64    // in Unix milliseconds
//	Expires     int64    // likewise; 0 is never
//
// Its methods Has(Right) and Covers(app string) report whether it gives a right, and on an app.
type Token = auth.Token

// NewToken is a token that was just made:
//
//	Token
//	Secret string // which the server does not keep
type NewToken = api.NewToken

// Right is a kind of call. [RightAdmin] includes the others; none of those includes another.
type Right = auth.Right

// The rights.
const (
	RightRead   = auth.Read
	RightAppend = auth.Append
	RightInvoke = auth.Invoke
	RightWrite  = auth.Write
	RightAdmin  = auth.Admin
)

// AllApps, among a token's Apps, stands for every app and for the server itself.
const AllApps = auth.AllApps

// CreateToken makes a token under a name that is free. It makes one attempt. Like the other calls on tokens,
// it needs [RightAdmin] on [AllApps].
func (c *Client) CreateToken(ctx context.Context, t Token) (NewToken, error) {
	response, err := once(ctx, c, pb.NewTokensClient(c.conn).CreateToken, api.EncodeToken(t))
	return api.DecodeNewToken(response), err
}

// Tokens returns every token, by name.
func (c *Client) Tokens(ctx context.Context) ([]Token, error) {
	response, err := retry(ctx, c, pb.NewTokensClient(c.conn).ListTokens, &pb.ListTokensRequest{})
	return api.Each(response.GetTokens(), api.DecodeToken), err
}

// RevokeToken deletes a token, and ends the calls and streams that use it. It makes one attempt.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	_, err := once(ctx, c, pb.NewTokensClient(c.conn).RevokeToken, &pb.RevokeTokenRequest{Name: api.Text(name)})
	return err
}
