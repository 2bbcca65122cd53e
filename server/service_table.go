package server

import (
	"context"
	"fmt"
	"slices"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// grainRequest is any request that names a grain.
type grainRequest interface {
	GetApp() string
	GetTable() string
	GetKey() []byte
}

func grainOf(r grainRequest) engine.GrainRef {
	return engine.GrainRef{App: r.GetApp(), Table: r.GetTable(), Key: wire.View(r.GetKey())}
}

func (s *service) Invoke(ctx context.Context, r *pb.InvokeRequest) (*pb.InvokeResponse, error) {
	payload, err := api.ParseValue(r.Payload)
	if err != nil {
		return nil, err
	}
	reply, err := s.engine.Invoke(ctx, engine.Call{
		App: r.App, Table: r.Table, Key: wire.View(r.Key), Action: r.Action,
		Payload: payload, Headers: wire.MakeHeaders(r.Headers), ID: wire.View(r.Id),
	})
	return &pb.InvokeResponse{Reply: api.EncodeValue(reply)}, err
}

func (s *service) Write(ctx context.Context, r *pb.WriteRequest) (_ *pb.WriteResponse, err error) {
	writes := make([]engine.Write, len(r.Writes))
	for i, w := range r.Writes {
		if writes[i], err = decodeWrite(w); err != nil {
			return nil, fault.Invalid.Errorf("write %d: %w; nothing was written", i+1, err)
		}
	}
	return &pb.WriteResponse{}, s.engine.Write(ctx, r.App, r.Table, wire.View(r.Id), writes)
}

func decodeWrite(w *pb.Write) (out engine.Write, err error) {
	out.Key = wire.View(w.GetKey())
	switch op := w.GetOp(); {
	case op == pb.Write_OP_MAP_PUT || op == pb.Write_OP_MAP_DELETE:
		out.Op, out.Map, out.MapKey = wire.SetEntry, w.Map, wire.View(w.MapKey)
	case w.GetMap() != "" || len(w.GetMapKey()) > 0:
		return out, fmt.Errorf("%v takes no map", op)
	case op == pb.Write_OP_PUT:
		out.Op = wire.SetValue
	case op == pb.Write_OP_DELETE:
		out.Op = wire.DeleteGrain
	default:
		return out, fmt.Errorf("%v is no operation", op)
	}
	if w.Op == pb.Write_OP_PUT || w.Op == pb.Write_OP_MAP_PUT {
		out.Value, err = api.ParseValue(w.Value)
	}
	return out, err
}

// holdsWindows reports whether a table is a query's. Its state is in a form that only the query can read.
func (s *service) holdsWindows(appName, table string) bool {
	a, err := s.engine.App(appName)
	return err == nil && slices.ContainsFunc(a.Actions, func(x *app.Action) bool { return x.Query != nil && x.Table == table })
}

func (s *service) refuseWindows(r grainRequest) error {
	if s.holdsWindows(r.GetApp(), r.GetTable()) {
		return fault.Invalid.Errorf("table %s holds the windows of a query; read them with `grainmill find %s %[1]s [KEY]`", r.GetTable(), r.GetApp())
	}
	return nil
}

func (s *service) Get(ctx context.Context, r *pb.GetRequest) (*pb.GetResponse, error) {
	if err := s.refuseWindows(r); err != nil {
		return nil, err
	}
	v, err := s.engine.Get(ctx, grainOf(r))
	return &pb.GetResponse{Value: api.EncodeValue(v)}, err
}

func (s *service) MapGet(ctx context.Context, r *pb.MapGetRequest) (*pb.GetResponse, error) {
	if err := s.refuseWindows(r); err != nil {
		return nil, err
	}
	v, err := s.engine.MapGet(ctx, grainOf(r), r.Map, wire.View(r.MapKey))
	return &pb.GetResponse{Value: api.EncodeValue(v)}, err
}

func (s *service) MapRange(ctx context.Context, r *pb.MapRangeRequest) (*pb.EntryPage, error) {
	if err := s.refuseWindows(r); err != nil {
		return nil, err
	}
	page, err := s.engine.MapRange(ctx, grainOf(r), r.Map, decodeRange(r.Range), int(r.Limit))
	return encodeEntries(page), err
}

func (s *service) Scan(ctx context.Context, r *pb.ScanRequest) (*pb.EntryPage, error) {
	page, err := s.engine.Scan(ctx, r.App, r.Table, decodeRange(r.Range), int(r.Limit))
	if s.holdsWindows(r.App, r.Table) {
		for i := range page.Entries {
			page.Entries[i].Value = value.Value{}
		}
	}
	return encodeEntries(page), err
}

func decodeRange(r *pb.Range) engine.Range {
	return engine.Range{Prefix: string(r.GetPrefix()), From: string(r.GetFrom()), To: string(r.GetTo())}
}

func encodeEntries(page engine.EntryPage) *pb.EntryPage {
	return &pb.EntryPage{Next: wire.Bytes(page.Next), Entries: api.Each(page.Entries, func(e engine.Entry) *pb.Entry {
		return &pb.Entry{Key: wire.Bytes(e.Key), Value: api.EncodeValue(e.Value)}
	})}
}

func (s *service) ListRange(ctx context.Context, r *pb.ListRangeRequest) (*pb.ItemPage, error) {
	if err := s.refuseWindows(r); err != nil {
		return nil, err
	}
	page, err := s.engine.ListRange(ctx, grainOf(r), r.List, int(r.From), int(r.Limit))
	out := &pb.ItemPage{Items: make([]*pb.Item, len(page.Items))}
	for i, v := range page.Items {
		out.Items[i] = &pb.Item{Index: int64(page.First + i), Value: api.EncodeValue(v)}
	}
	if next := page.First + len(page.Items); next < page.Len {
		out.Next = new(int64(next))
	}
	return out, err
}

func (s *service) Watch(r *pb.WatchRequest, stream pb.Grainmill_WatchServer) error {
	return s.watch(stream.Context(), r, stream.Send)
}

func (s *service) watch(ctx context.Context, r *pb.WatchRequest, send func(*pb.WatchResponse) error) error {
	var key *string
	if r.Key != nil {
		key = new(string(r.Key))
	}
	return s.stream(ctx, r.App, func(ctx context.Context) error {
		return s.engine.Watch(ctx, r.App, r.Table, key, func(page engine.ChangePage) error {
			keysOnly := s.holdsWindows(r.App, r.Table)
			changes := api.Each(page.Changes, func(c engine.Change) *pb.Change {
				if keysOnly {
					c.Value = value.Value{}
				}
				return &pb.Change{Key: wire.Bytes(c.Key), Value: api.EncodeValue(c.Value), Deleted: c.Deleted}
			})
			return send(&pb.WatchResponse{ListingStarts: page.ListingStarts, Changes: changes, ListingEnds: page.ListingEnds})
		})
	})
}
