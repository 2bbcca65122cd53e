// Package warm brings memory that is about to be used into the processor's cache.
//
// A miss takes as long as a turn, and code with work between its loads waits for each miss in turn. The loads of a
// short loop that does nothing else wait together.
package warm

// Few is how many things are worth warming together.
const Few = 32

// LineBytes is how much one load brings in.
const LineBytes = 64

// Text loads all of s.
func Text(s string) { Keep(uint64(load(s))) }

// Start loads the start of s. The result must reach Keep.
func Start(s string) int { return load(s[:min(len(s), 8*LineBytes)]) }

func load(s string) (sum int) {
	for i := 0; i < len(s); i += LineBytes {
		sum += int(s[i])
	}
	return sum
}

// Keep stops the compiler from dropping the loads that made its argument.
//
//go:noinline
func Keep(uint64) {}
