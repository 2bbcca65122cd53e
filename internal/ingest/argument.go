package ingest

import (
	"strconv"
	"strings"
	"time"

	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/value"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// Start returns a read that begins where a command or a URL says: at "oldest", "now", a time, a date or an age.
func Start(text string) (*pb.ReadRequest, error) {
	at := func(ms int64) (*pb.ReadRequest, error) {
		return &pb.ReadRequest{Start: &pb.ReadRequest_Time{Time: ms}}, nil
	}
	switch text {
	case "", "oldest":
		return &pb.ReadRequest{}, nil
	case "now":
		return &pb.ReadRequest{Start: &pb.ReadRequest_Now{Now: true}}, nil
	}
	if ms, err := strconv.ParseInt(text, 10, 64); err == nil {
		return at(ms)
	}
	if t, ok := appfile.ParseTime(text); ok {
		return at(t.UnixMilli())
	}
	if age := appfile.ParseDuration(strings.TrimPrefix(text, "-")); age > 0 {
		return at(time.Now().Add(-age).UnixMilli())
	}
	return nil, fault.Invalid.Errorf("cannot start from %q; give oldest, now, a time such as 2026-01-31T09:00:00Z or in Unix ms, a date, or an age such as 10m or 7d", text)
}

// Headers reads headers that are written as NAME=VALUE.
func Headers(pairs []string) (map[string]string, error) {
	headers := map[string]string{}
	for _, pair := range pairs {
		name, text, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, fault.Invalid.Errorf("header %q is not NAME=VALUE", pair)
		}
		headers[name] = text
	}
	return headers, nil
}

// Value reads the JSON of one payload or value, as an editor may have saved it. Blank text is absent.
func Value(text string) (value.Value, error) {
	if text = strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")); text == "" {
		return value.Value{}, nil
	}
	v, err := value.ParseJSON(text)
	if err != nil {
		return v, fault.Invalid.Errorf(`%w (text needs double quotes, as in "hello")`, err)
	}
	return v, nil
}
