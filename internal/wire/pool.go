package wire

import "sync"

// Large frames pass at hundreds of megabytes a second. Fresh memory for each would cost page faults, and
// collections that must mark every cached grain.
const poolStep = 32 << 10

var pools [32]sync.Pool // by size, in steps

// buffer returns n bytes of any content, with room for at least room.
func buffer(n, room int) []byte {
	steps := (room + poolStep - 1) / poolStep
	if steps < 2 || steps >= len(pools) {
		return make([]byte, n, room)
	}
	if b, ok := pools[steps].Get().(*[]byte); ok {
		return (*b)[:n]
	}
	return make([]byte, n, steps*poolStep)
}

// Recycle takes a frame to which nothing refers any more, not even a string.
func Recycle(frame []byte) {
	if steps := cap(frame) / poolStep; steps >= 2 && steps < len(pools) {
		pools[steps].Put(&frame)
	}
}
