// Package chaos runs bank transfers, a word count and timers on a cluster of real processes, while it kills,
// freezes and cuts off nodes, changes the members and deploys. It then checks that the history is linearizable,
// that every total is exact, and that the replicas are equal.
//
//	go test ./test/chaos -v -timeout 2h -seed 7 -faults 500
//
// A seed fixes the faults and each client's requests, but not how they interleave. To see the test catch bugs
// that are planted in a copy of the source:
//
//	go test ./test/chaos -v -timeout 1h -run Planted -planted
package chaos
