package client

import (
	"context"
	"fmt"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/app"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// App describes the running version of an app:
//
//	Name    string
//	Version uint64
//	Topics  []TopicInfo
//	Tables  []TableInfo
type App = api.App

// TopicInfo describes a topic:
//
//	Name          string
//	KeyName       string
//	KeyType       KeyType
//	Schema        string   // as app.yaml writes it; empty if there is none
//	RoutingFields []string // by which its subscriptions re-key
type TopicInfo = api.Topic

// TableInfo describes a table:
//
//	Name    string
//	KeyType KeyType
//	Actions []string
//	Query   string // its text, if the table holds the partitions of a query
type TableInfo = api.Table

// KeyType is a key_type of app.yaml. Its method Value(key string) gives a key as the text, integer or bytes that
// it stands for.
type KeyType = app.KeyType

// The key types.
const (
	KeyString = app.KeyString
	KeyLong   = app.KeyLong
	KeyBytes  = app.KeyBytes
)

// Apps describes the server's apps.
func (c *Client) Apps(ctx context.Context) ([]App, error) {
	response, err := retry(ctx, c, c.rpc.Apps, &pb.AppsRequest{})
	return api.Each(response.GetApps(), api.DecodeApp), err
}

// App describes one app.
func (c *Client) App(ctx context.Context, name string) (App, error) {
	response, err := retry(ctx, c, c.rpc.Apps, &pb.AppsRequest{App: name})
	if err != nil {
		return App{}, err
	}
	if name == "" || len(response.Apps) != 1 {
		return App{}, fmt.Errorf("app %q: %w", name, ErrNotFound)
	}
	return api.DecodeApp(response.Apps[0]), nil
}
