// Package api holds what both ends of the native API share: its results as Go types, their conversion from
// and to protobuf, its errors, and the settings of its connections.
package api

import (
	"strings"
	"unicode/utf8"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// EncodeValue returns v as protobuf, which is nil if v is absent.
func EncodeValue(v value.Value) *pb.Value {
	raw := value.Raw(v)
	switch v.Kind() {
	case value.KindText:
		if !utf8.ValidString(raw) {
			return &pb.Value{Kind: &pb.Value_RawText{RawText: wire.Bytes(raw)}}
		}
		return &pb.Value{Kind: &pb.Value_Text{Text: raw}}
	case value.KindInt:
		return &pb.Value{Kind: &pb.Value_Int{Int: v.Int()}}
	case value.KindFloat:
		return &pb.Value{Kind: &pb.Value_Float{Float: v.Float()}}
	case value.KindBytes:
		return &pb.Value{Kind: &pb.Value_Bytes{Bytes: wire.Bytes(raw)}}
	case value.KindJSON:
		return &pb.Value{Kind: &pb.Value_Json{Json: Text(raw)}}
	}
	return nil
}

// ParseValue checks and converts a value that a client sent.
func ParseValue(v *pb.Value) (value.Value, error) {
	text, ok := v.GetKind().(*pb.Value_Json)
	if !ok {
		return DecodeValue(v), nil
	}
	parsed, err := value.ParseJSON(text.Json)
	if err != nil {
		return value.Value{}, fault.Invalid.Errorf("%w", err)
	}
	return parsed, nil
}

// DecodeValue converts a value that EncodeValue made.
func DecodeValue(v *pb.Value) value.Value {
	switch kind := v.GetKind().(type) {
	case *pb.Value_Text:
		return value.Text(kind.Text)
	case *pb.Value_RawText:
		return value.Text(string(kind.RawText))
	case *pb.Value_Int:
		return value.Int(kind.Int)
	case *pb.Value_Float:
		return value.Float(kind.Float)
	case *pb.Value_Bytes:
		return value.Bytes(kind.Bytes)
	case *pb.Value_Json:
		if kind.Json != "" {
			return value.FromValidJSON(kind.Json)
		}
	}
	return value.Value{}
}

// Text makes s fit for a protobuf string, since one that is not UTF-8 fails its whole message.
func Text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

// EncodeHeaders makes headers fit for protobuf.
func EncodeHeaders(headers map[string]string) map[string]string {
	if len(headers) == 0 {
		return nil
	}
	fit := make(map[string]string, len(headers))
	for name, text := range headers {
		fit[Text(name)] = Text(text)
	}
	return fit
}

// Each converts every element of a slice.
func Each[From, To any](all []From, convert func(From) To) []To {
	out := make([]To, len(all))
	for i, x := range all {
		out[i] = convert(x)
	}
	return out
}
