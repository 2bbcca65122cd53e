package api

import (
	"time"

	"github.com/grainmill/grainmill/internal/value"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// Found is an event in a query's window.
type Found struct {
	Key     string // of its partition
	Time    time.Time
	Payload value.Value
}

// DecodeFound converts the events of one partition.
func DecodeFound(r *pb.FindResponse) []Found {
	key := string(r.Key)
	return Each(r.Events, func(e *pb.FindResponse_Event) Found {
		return Found{Key: key, Time: time.UnixMilli(e.Time), Payload: DecodeValue(e.Payload)}
	})
}
