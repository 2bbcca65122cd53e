// Package stack sizes the stack of a goroutine that lives for one request.
package stack

// Grow enlarges a new goroutine's stack while it is empty. Left alone it would double several times, and each time
// the runtime would adjust every frame on it.
func Grow() { hold(0) }

//go:noinline
func hold(i int) byte {
	var room [6 << 10]byte
	room[i]++
	return room[i/2]
}
