package server

import (
	"cmp"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/ingest"
	"github.com/grainmill/grainmill/internal/show"
	"github.com/grainmill/grainmill/internal/wire"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

func (r *request) put() (any, error) {
	v, err := r.value()
	if err != nil {
		return nil, err
	} else if !v.Exists() {
		return nil, fault.Invalid.Errorf("the body is empty or null; to remove a value, use DELETE")
	}
	return r.write(&pb.Write{Op: pb.Write_OP_PUT, Value: api.EncodeValue(v)}, pb.Write_OP_MAP_PUT)
}

func (r *request) delete() (any, error) {
	return r.write(&pb.Write{Op: pb.Write_OP_DELETE}, pb.Write_OP_MAP_DELETE)
}

// write makes a change to the grain, or the change inMap if the query names an entry of a map.
func (r *request) write(w *pb.Write, inMap pb.Write_Op) (any, error) {
	t, err := r.target()
	switch w.Key = t.key; {
	case err != nil:
		return nil, err
	case r.query.Has("map") != r.query.Has("map_key"):
		return nil, fault.Invalid.Errorf("map and map_key go together")
	case r.query.Has("map"):
		w.Op, w.Map, w.MapKey = inMap, r.query.Get("map"), []byte(r.query.Get("map_key"))
	}
	_, err = r.service.Write(r.ctx, &pb.WriteRequest{App: t.app, Table: t.Name, Id: r.id(), Writes: []*pb.Write{w}})
	return done{}, err
}

func (r *request) load() (any, error) {
	t, targetErr := r.target()
	format, err := r.format()
	if err := cmp.Or(targetErr, err); err != nil {
		return nil, err
	}
	loading := ingest.Loading{
		Key: r.optional("key"), KeyField: r.query.Get("key_field"), ValueField: r.query.Get("value_field"),
		Map: r.query.Get("map"), MapKeyField: r.query.Get("map_key_field"),
	}
	source, err := ingest.Writes(r.body(), format, t.Table, loading)
	if err != nil {
		return nil, err
	}
	batch, op, size := &pb.WriteRequest{App: t.app, Table: t.Name, Id: r.id()}, pb.Write_OP_PUT, 0
	if loading.Map != "" {
		op = pb.Write_OP_MAP_PUT
	}
	if err := drain(source, func(item ingest.Item) int {
		batch.Writes = append(batch.Writes, &pb.Write{Op: op, Key: wire.Bytes(item.Key), Map: loading.Map, MapKey: wire.Bytes(item.MapKey), Value: api.EncodeValue(item.Value)})
		size += item.Size()
		return size
	}); err != nil {
		return nil, err
	}
	_, err = r.service.Write(r.ctx, batch)
	return show.Count{Count: len(batch.Writes)}, err
}
