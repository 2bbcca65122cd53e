// Package keyhash says where a key lives. Servers and the SDK share it.
package keyhash

import "github.com/cespare/xxhash/v2"

// Shard returns which of count shards owns a canonical key. It is part of the data format.
func Shard(key string, count uint32) uint32 {
	if count <= 1 {
		return 0
	}
	return uint32(xxhash.Sum64String(key) >> 32 * uint64(count) >> 32)
}
