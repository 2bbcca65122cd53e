// Package plural counts things in messages.
package plural

import (
	"fmt"
	"strings"
)

// Of returns a number with a regular noun: "1 record", "2 records", "2 batches".
func Of[N ~int | ~int64 | ~uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	if strings.HasSuffix(noun, "ch") {
		noun += "e"
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
