// Package warm brings memory that is about to be used into the processor's cache.
//
// A miss takes as long as a turn, and code with work between its loads waits for each miss in turn. The loads of a
// short loop that does nothing else wait together.
package warm

// LineBytes is how much one load brings in.
const LineBytes = 64

// Text loads all of s.
func Text(s string) {
	var sum byte
	for i := 0; i < len(s); i += LineBytes {
		sum += s[i]
	}
	Keep(uint64(sum))
}

// Keep stops the compiler from dropping the loads that made its argument.
//
//go:noinline
func Keep(uint64) {}
