package api

import "github.com/grainmill/grainmill/internal/limit"

// The default addresses of a server.
const (
	DefaultAddr     = "127.0.0.1:5056"
	DefaultHTTPAddr = "127.0.0.1:5057"
)

// Settings of a gRPC connection, in bytes.
const (
	// MaxMessage leaves room around the largest batch.
	MaxMessage = 2 * limit.Batch
	// A fixed window spares the pings with which gRPC would size it, one for each small call.
	StreamWindow = 4 << 20
	ConnWindow   = 16 << 20
	SocketBuffer = 256 << 10
	// BatchBytes is the size at which a batch is full. It stays within gRPC's largest pooled buffer.
	BatchBytes = 1<<20 - 4<<10
)
