package peer

import (
	"fmt"
	"reflect"
	"sync"

	"github.com/hashicorp/go-msgpack/v2/codec"
)

// msgpack is the gRPC codec.
type msgpack struct{}

var (
	format   = &codec.MsgpackHandle{WriteExt: true}
	encoders = sync.Pool{New: func() any { return codec.NewEncoderBytes(new([]byte), format) }}
	decoders = sync.Pool{New: func() any { return codec.NewDecoderBytes([]byte{}, format) }}
)

func (msgpack) Name() string { return "msgpack" }

func (msgpack) Marshal(v any) ([]byte, error) {
	e, b := encoders.Get().(*codec.Encoder), make([]byte, 0, 512)
	defer encoders.Put(e)
	e.ResetBytes(&b)
	err := e.Encode(v)
	return b, err
}

func (msgpack) Unmarshal(b []byte, v any) error {
	d := decoders.Get().(*codec.Decoder)
	defer decoders.Put(d)
	d.ResetBytes(b)
	return d.Decode(v)
}

// mustTravel panics if a message holds a map of structs. The codec decodes all of a map's structs into one
// variable, so each would share the slices and maps, and inherit the omitted fields, of the one before.
func mustTravel[Q, A any]() {
	seen := map[reflect.Type]bool{}
	var visit func(reflect.Type)
	visit = func(t reflect.Type) {
		if seen[t] {
			return
		}
		switch seen[t] = true; t.Kind() {
		case reflect.Struct:
			for field := range t.Fields() {
				if field.IsExported() || field.Anonymous {
					visit(field.Type)
				}
			}
		case reflect.Map, reflect.Slice, reflect.Array, reflect.Pointer:
			if t.Kind() == reflect.Map && t.Elem().Kind() == reflect.Struct {
				panic(fmt.Sprintf("%v cannot travel between nodes; use a map of pointers", t))
			}
			visit(t.Elem())
		default:
		}
	}
	visit(reflect.TypeFor[Q]())
	visit(reflect.TypeFor[A]())
}
