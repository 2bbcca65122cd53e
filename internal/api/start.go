package api

import (
	"strconv"
	"time"

	"github.com/grainmill/grainmill/internal/fault"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// ParseStart returns a read that begins where a command or a URL says: at "oldest", "now", a time, or an age.
func ParseStart(text string) (*pb.ReadRequest, error) {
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
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return at(t.UnixMilli())
	}
	if age, err := time.ParseDuration(text); err == nil {
		return at(time.Now().Add(-age.Abs()).UnixMilli())
	}
	return nil, fault.Invalid.Errorf("cannot start from %q; give oldest, now, a time such as 2026-01-31T09:00:00Z or in Unix ms, or an age such as 10m", text)
}
