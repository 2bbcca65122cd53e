package client

import (
	"context"
	"iter"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/wire"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// Table reads, writes and calls the grains of a table.
type Table struct {
	client    *Client
	app, name string
}

// Table returns the handle of a table.
func (c *Client) Table(app, name string) *Table { return &Table{client: c, app: app, name: name} }

// Entry is a grain with its value, or an entry of a map:
//
//	Key   string
//	Value Value
type Entry = api.Entry

// Item is an element of a list:
//
//	Index int64
//	Value Value
type Item = api.Item

// Range selects keys. The zero Range selects all.
type Range struct {
	Prefix string
	From   string // the first key, included
	To     string // the end, excluded; empty for no end
	// PageSize is the most entries to fetch at a time. Set it if you will stop early.
	PageSize int
}

func (r Range) encode() *pb.Range {
	return &pb.Range{Prefix: []byte(r.Prefix), From: []byte(r.From), To: []byte(r.To)}
}

// Get returns a grain's value, which is absent if it has only maps, lists or timers. If there is no such
// grain, the error is [ErrNotFound].
func (t *Table) Get(ctx context.Context, key string) (Value, error) {
	response, err := retry(ctx, t.client, t.client.rpc.Get, &pb.GetRequest{App: t.app, Table: t.name, Key: wire.Bytes(key)})
	return api.DecodeValue(response.GetValue()), err
}

// MapGet returns an entry of a grain's map, which is absent if the grain has no such entry.
func (t *Table) MapGet(ctx context.Context, key, name, mapKey string) (Value, error) {
	request := &pb.MapGetRequest{App: t.app, Table: t.name, Key: wire.Bytes(key), Map: name, MapKey: wire.Bytes(mapKey)}
	response, err := retry(ctx, t.client, t.client.rpc.MapGet, request)
	return api.DecodeValue(response.GetValue()), err
}

// Scan yields grains in key order. It fetches them a page at a time, so it is no snapshot of the table. An
// error ends the sequence.
func (t *Table) Scan(ctx context.Context, r Range) iter.Seq2[Entry, error] {
	return entries(r, func(keys *pb.Range, limit uint32) (*pb.EntryPage, error) {
		return retry(ctx, t.client, t.client.rpc.Scan, &pb.ScanRequest{App: t.app, Table: t.name, Range: keys, Limit: limit})
	})
}

// MapRange yields entries of a grain's map in key order, as Scan does grains.
func (t *Table) MapRange(ctx context.Context, key, name string, r Range) iter.Seq2[Entry, error] {
	return entries(r, func(keys *pb.Range, limit uint32) (*pb.EntryPage, error) {
		request := &pb.MapRangeRequest{App: t.app, Table: t.name, Key: wire.Bytes(key), Map: name, Range: keys, Limit: limit}
		return retry(ctx, t.client, t.client.rpc.MapRange, request)
	})
}

func entries(r Range, fetch func(*pb.Range, uint32) (*pb.EntryPage, error)) iter.Seq2[Entry, error] {
	return paged(api.DecodeEntry, func() func() ([]*pb.Entry, bool, error) {
		keys := r.encode()
		return func() ([]*pb.Entry, bool, error) {
			page, err := fetch(keys, uint32(r.PageSize))
			keys.From = page.GetNext()
			return page.GetEntries(), len(keys.From) > 0, err
		}
	})
}

// ListRange yields the elements of a grain's list from an index on, as Scan does grains. A negative index
// counts back from the end.
func (t *Table) ListRange(ctx context.Context, key, name string, from int64) iter.Seq2[Item, error] {
	return paged(api.DecodeItem, func() func() ([]*pb.Item, bool, error) {
		request := &pb.ListRangeRequest{App: t.app, Table: t.name, Key: wire.Bytes(key), List: name, From: from}
		return func() ([]*pb.Item, bool, error) {
			page, err := retry(ctx, t.client, t.client.rpc.ListRange, request)
			request.From = page.GetNext()
			return page.GetItems(), err == nil && page.Next != nil, err
		}
	})
}

// Write is a change to a grain, for [Table.Write].
type Write struct{ encoded *pb.Write }

// Put sets a grain's value.
func Put(key string, v Value) Write {
	return Write{&pb.Write{Op: pb.Write_OP_PUT, Key: wire.Bytes(key), Value: api.EncodeValue(v)}}
}

// Delete deletes a grain with its maps, lists and timers.
func Delete(key string) Write { return Write{&pb.Write{Op: pb.Write_OP_DELETE, Key: wire.Bytes(key)}} }

// MapPut sets an entry of a grain's map.
func MapPut(key, name, mapKey string, v Value) Write {
	return Write{&pb.Write{Op: pb.Write_OP_MAP_PUT, Key: wire.Bytes(key), Map: name, MapKey: wire.Bytes(mapKey), Value: api.EncodeValue(v)}}
}

// MapDelete deletes an entry of a grain's map.
func MapDelete(key, name, mapKey string) Write {
	return Write{&pb.Write{Op: pb.Write_OP_MAP_DELETE, Key: wire.Bytes(key), Map: name, MapKey: wire.Bytes(mapKey)}}
}

// Write makes changes in order, each between two turns of its grain, and returns once they are committed.
// Together they may take up 16 MiB.
func (t *Table) Write(ctx context.Context, writes ...Write) error {
	encoded := api.Each(writes, func(w Write) *pb.Write { return w.encoded })
	_, err := retry(ctx, t.client, t.client.rpc.Write, &pb.WriteRequest{App: t.app, Table: t.name, Id: t.client.newID(), Writes: encoded})
	return err
}

// Put sets a grain's value.
func (t *Table) Put(ctx context.Context, key string, v Value) error { return t.Write(ctx, Put(key, v)) }

// Delete deletes a grain with its maps, lists and timers.
func (t *Table) Delete(ctx context.Context, key string) error { return t.Write(ctx, Delete(key)) }
