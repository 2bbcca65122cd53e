package mapper

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

const maxProtoDepth = 100

func (d *Decoder) readProtobuf() error {
	message := d.spec.Message
	w := &jsonWriter{names: map[protoreflect.FieldDescriptor]string{}, numbered: map[protoreflect.FieldDescriptor]bool{}}
	for i, p := range d.picks {
		var f protoreflect.FieldDescriptor
		var err error
		steps := []string{p.Name}
		if p.property != "" {
			continue
		} else if p.path != "" {
			f, steps, err = matchPath(message, d.spec.Attributes[p.Name])
		} else if f, err = matchField(message, p.Name); err != nil && (d.spec.spare(p.Name) || d.spec.AllowMissing) {
			continue
		}
		if err == nil && f != nil {
			err, w.numbered[f] = checkFit(p.Name, p.Type, f), p.Type.Numeric()
		}
		switch {
		case err != nil:
			return err
		case p.path != "":
			d.picks[i].path = joinPath(steps)
		case len(d.spec.Attributes) > 0 || d.spec.Schema.Index(string(f.Name())) >= 0:
			if string(f.Name()) != p.Name {
				d.picks[i].path = joinPath([]string{string(f.Name())})
			}
		default:
			w.names[f] = p.Name
		}
	}
	d.records = func(raw string, emit func(value.Value) error) error {
		m := dynamicpb.NewMessage(message)
		if err := unmarshal(raw, m); err != nil {
			return fmt.Errorf("the message is not a %s: %w", message.FullName(), err)
		}
		b, err := w.appendFields(make([]byte, 0, 2*len(raw)+128), m, true)
		if err != nil {
			return err
		}
		return emit(value.FromValidJSON(wire.View(b)))
	}
	return nil
}

// unmarshal survives protobuf's panic at a dynamic message whose map entry repeats its key under another wire type.
func unmarshal(raw string, m proto.Message) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
	}()
	return proto.UnmarshalOptions{RecursionLimit: maxProtoDepth}.Unmarshal(wire.Bytes(raw), m)
}

// jsonWriter writes a message as JSON. Unlike protojson it keeps a 64-bit integer a number, and gives the same
// bytes for the same message, which a repeat under an idempotency key depends on. A double keeps its fraction,
// which in a topic without a schema is all that tells a sink that it is one.
type jsonWriter struct {
	names    map[protoreflect.FieldDescriptor]string // of top-level fields that the schema spells otherwise
	numbered map[protoreflect.FieldDescriptor]bool   // enums that are wanted as numbers
}

func (w *jsonWriter) appendFields(b []byte, m protoreflect.Message, top bool) (_ []byte, err error) {
	b = append(b, '{')
	for i, fields := 0, m.Descriptor().Fields(); i < fields.Len() && err == nil; i++ {
		f := fields.Get(i)
		name, renamed := w.names[f]
		if !top || !renamed {
			name = string(f.Name())
		}
		switch b = appendName(b, name); {
		case f.IsList():
			b, err = w.appendList(b, f, m.Get(f).List())
		case f.IsMap():
			b, err = w.appendMap(b, f.MapValue(), m.Get(f).Map())
		case f.HasPresence() && !f.HasDefault() && !m.Has(f):
			b = append(b, "null"...)
		default:
			b, err = w.appendValue(b, f, m.Get(f))
		}
	}
	return append(b, '}'), err
}

func (w *jsonWriter) appendList(b []byte, f protoreflect.FieldDescriptor, list protoreflect.List) (_ []byte, err error) {
	b = append(b, '[')
	for i := 0; i < list.Len() && err == nil; i++ {
		if i > 0 {
			b = append(b, ',')
		}
		b, err = w.appendValue(b, f, list.Get(i))
	}
	return append(b, ']'), err
}

func (w *jsonWriter) appendMap(b []byte, f protoreflect.FieldDescriptor, entries protoreflect.Map) (_ []byte, err error) {
	byKey := make(map[string]protoreflect.Value, entries.Len())
	for key, v := range entries.Range {
		byKey[key.String()] = v
	}
	b = append(b, '{')
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if b, err = w.appendValue(appendName(b, key), f, byKey[key]); err != nil {
			return nil, err
		}
	}
	return append(b, '}'), nil
}

func (w *jsonWriter) appendValue(b []byte, f protoreflect.FieldDescriptor, v protoreflect.Value) ([]byte, error) {
	switch f.Kind() {
	case protoreflect.BoolKind:
		return strconv.AppendBool(b, v.Bool()), nil
	case protoreflect.StringKind:
		return value.AppendJSON(b, value.Text(strings.ToValidUTF8(v.String(), "\uFFFD"))), nil // proto2 does not check
	case protoreflect.BytesKind:
		return value.AppendJSON(b, value.Bytes(v.Bytes())), nil
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		if number := v.Float(); math.IsNaN(number) || math.IsInf(number, 0) {
			return strconv.AppendQuote(b, strings.NewReplacer("+Inf", "Infinity", "Inf", "Infinity").Replace(strconv.FormatFloat(number, 'g', -1, 64))), nil
		} else if f.Kind() == protoreflect.FloatKind {
			return appendCell(b, schema.Float, value.Float(number)), nil
		}
		return appendCell(b, schema.Double, value.Float(v.Float())), nil
	case protoreflect.EnumKind:
		if known := f.Enum().Values().ByNumber(v.Enum()); known != nil && !w.numbered[f] {
			return strconv.AppendQuote(b, string(known.Name())), nil
		}
		return strconv.AppendInt(b, int64(v.Enum()), 10), nil
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.Fixed32Kind, protoreflect.Fixed64Kind:
		return strconv.AppendUint(b, v.Uint(), 10), nil
	case protoreflect.MessageKind, protoreflect.GroupKind:
		if !wellKnown(f.Message()) || f.Message().Name() == "Any" {
			return w.appendFields(b, v.Message(), false)
		}
		text, err := protojson.Marshal(v.Message().Interface())
		if err != nil {
			return nil, err
		}
		out := bytes.NewBuffer(b)
		err = json.Compact(out, text)
		return out.Bytes(), err
	}
	return strconv.AppendInt(b, v.Int(), 10), nil
}
