package server

import (
	"cmp"
	"context"
	"io"
	"strings"
	"time"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/ingest"
	"github.com/grainmill/grainmill/internal/show"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// invokeTimeout is how long an invoke waits for its reply, unless the request says.
const invokeTimeout = time.Minute

// target is the table that a path names, and the grain if it names one.
type target struct {
	app string
	*app.Table
	key []byte
}

func (t target) ref() engine.GrainRef {
	return engine.GrainRef{App: t.app, Table: t.Name, Key: string(t.key)}
}

func (r *request) target() (t target, err error) {
	a, err := r.app()
	if err != nil {
		return t, err
	}
	t.app = a.Name
	if t.Table, err = a.Table(r.PathValue("table")); err != nil {
		return t, err
	}
	if text, ok := strings.CutPrefix(r.PathValue("key"), keyMark); ok {
		if r.query.Has("key") { // for browsers, which take the keys "." and ".." out of a path
			if text != "-" {
				return t, fault.Invalid.Errorf("with the parameter key, write - for the key in the path")
			}
			text = r.query.Get("key")
		}
		t.key, err = parseKey(t.KeyType, text)
	}
	return t, err
}

// parseKey returns a key that is not nil, even if it is empty.
func parseKey(keys app.KeyType, text string) ([]byte, error) {
	key, err := keys.Parse(text)
	if err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	return append([]byte{}, key...), nil
}

// parseMapKey takes any bytes, and more of them than a grain's key may have.
func parseMapKey(_ app.KeyType, text string) ([]byte, error) { return []byte(text), nil }

// value reads the body as JSON, whatever its Content-Type.
func (r *request) value() (value.Value, error) {
	text, err := io.ReadAll(r.body())
	if err != nil {
		return value.Value{}, fault.Invalid.Errorf("read body: %w", err)
	}
	return ingest.Value(wire.View(text))
}

func (r *request) invoke() (any, error) {
	t, targetErr := r.target()
	payload, bodyErr := r.value()
	headers, err := ingest.Headers(r.query["header"])
	if err := cmp.Or(targetErr, bodyErr, err); err != nil {
		return nil, err
	}
	ctx := r.ctx
	if !r.query.Has("timeout") {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, invokeTimeout)
		defer cancel()
	}
	response, err := r.service.Invoke(ctx, &pb.InvokeRequest{
		App: t.app, Table: t.Name, Key: t.key, Action: r.PathValue("action"), Payload: api.EncodeValue(payload), Headers: headers, Id: r.id(),
	})
	return api.DecodeValue(response.GetReply()), err
}

func (r *request) get() (any, error) {
	t, err := r.target()
	if err != nil {
		return nil, err
	}
	response, err := r.service.Get(r.ctx, &pb.GetRequest{App: t.app, Table: t.Name, Key: t.key})
	switch has := r.query.Has; {
	case err != nil:
		return nil, err
	case has("list") && has("map"), !has("map") && (has("map_key") || has("prefix") || has("to")):
		return nil, fault.Invalid.Errorf("give map or list, not both; map_key, prefix and to need map")
	case has("list"):
		return r.listRange(t)
	case has("map_key"):
		return r.mapGet(t)
	case has("map"):
		return r.entries(app.KeyString, parseMapKey, func(keys *pb.Range, limit uint32) (*pb.EntryPage, error) {
			return r.service.MapRange(r.ctx, &pb.MapRangeRequest{App: t.app, Table: t.Name, Key: t.key, Map: r.query.Get("map"), Range: keys, Limit: limit})
		})
	}
	return show.EntryOf(t.KeyType, api.Entry{Key: string(t.key), Value: api.DecodeValue(response.Value)}), nil
}

func (r *request) mapGet(t target) (any, error) {
	name, mapKey := r.query.Get("map"), r.query.Get("map_key")
	response, err := r.service.MapGet(r.ctx, &pb.MapGetRequest{App: t.app, Table: t.Name, Key: t.key, Map: name, MapKey: []byte(mapKey)})
	if err == nil && response.Value == nil {
		err = fault.NotFound.Errorf("map %s has no entry %q", name, mapKey)
	}
	return show.EntryOf(app.KeyString, api.Entry{Key: mapKey, Value: api.DecodeValue(response.GetValue())}), err
}

func (r *request) listRange(t target) (any, error) {
	from, fromErr := r.number("from", 63)
	limit, err := r.limit()
	if err := cmp.Or(fromErr, err); err != nil {
		return nil, err
	}
	items, err := r.service.ListRange(r.ctx, &pb.ListRangeRequest{App: t.app, Table: t.Name, Key: t.key, List: r.query.Get("list"), From: int64(from), Limit: limit})
	if err != nil {
		return nil, err
	}
	return page[api.Item, int64]{Items: api.Each(items.Items, api.DecodeItem), Next: items.Next}, nil
}

func (r *request) scan() (any, error) {
	t, err := r.target()
	if err != nil {
		return nil, err
	}
	return r.entries(t.KeyType, parseKey, func(keys *pb.Range, limit uint32) (*pb.EntryPage, error) {
		return r.service.Scan(r.ctx, &pb.ScanRequest{App: t.app, Table: t.Name, Range: keys, Limit: limit})
	})
}

// entries answers with the page that the query asks for.
func (r *request) entries(
	keys app.KeyType, parse func(app.KeyType, string) ([]byte, error), fetch func(*pb.Range, uint32) (*pb.EntryPage, error),
) (any, error) {
	limit, err := r.limit()
	bounds := &pb.Range{}
	for name, bound := range map[string]*[]byte{"prefix": &bounds.Prefix, "from": &bounds.From, "to": &bounds.To} {
		if text := r.query.Get(name); text != "" && err == nil {
			*bound, err = parse(keys, text)
		}
	}
	if err != nil {
		return nil, err
	}
	entries, err := fetch(bounds, limit)
	if err != nil {
		return nil, err
	}
	out := page[show.Entry, value.Value]{Items: api.Each(entries.Entries, func(e *pb.Entry) show.Entry { return show.EntryOf(keys, api.DecodeEntry(e)) })}
	if len(entries.Next) > 0 {
		out.Next = new(show.Key(keys, string(entries.Next)))
	}
	return out, nil
}

type listing struct {
	Listing string `json:"listing"`
}

func (r *request) watch() (any, error) {
	t, err := r.target()
	if err == nil && r.query.Has("key") {
		t.key, err = parseKey(t.KeyType, r.query.Get("key"))
	}
	if err != nil {
		return nil, err
	}
	err = r.service.watch(r.ctx, &pb.WatchRequest{App: t.app, Table: t.Name, Key: t.key}, func(response *pb.WatchResponse) error {
		var lines []any
		if response.ListingStarts {
			lines = append(lines, listing{"starts"})
		}
		for _, change := range response.Changes {
			lines = append(lines, show.ChangeOf(t.KeyType, api.DecodeChange(change)))
		}
		if response.ListingEnds {
			lines = append(lines, listing{"ends"})
		}
		return r.stream(lines...)
	})
	if r.streamed && r.ctx.Err() != nil {
		err = nil
	}
	return nil, err
}
