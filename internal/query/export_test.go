package query

// SetTurnShare makes the queries that start from now on spread their steps over turns of this size. It
// returns the size that it replaces.
func SetTurnShare(bytes int) int {
	before := turnShare
	turnShare = bytes
	return before
}
