package client

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/grainmill/grainmill/internal/api"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// Change is the state of a grain after a commit:
//
//	Key     string
//	Value   Value
//	Deleted bool
//	Initial bool // the grain was like this when the watch began
type Change = api.Change

// Watch yields every grain of the table, and then their committed changes, until ctx ends.
//
// A watcher that is slow, or whose server restarts, may skip a state or see one twice, but never misses a
// grain's final state. To notice what was deleted while it was away, it keeps the table's keys in memory.
func (t *Table) Watch(ctx context.Context) iter.Seq2[Change, error] { return t.watch(ctx, nil) }

// WatchGrain is Watch for one grain, which need not exist yet.
func (t *Table) WatchGrain(ctx context.Context, key string) iter.Seq2[Change, error] {
	return t.watch(ctx, append([]byte{}, key...))
}

func (t *Table) watch(ctx context.Context, key []byte) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		request := &pb.WatchRequest{App: t.app, Table: t.name, Key: key}
		known := knownGrains{seenIn: map[string]int{}}
		for response, err := range follow(ctx, t.client, t.client.rpc.Watch, request) {
			if err != nil {
				yield(Change{}, err)
				return
			}
			for _, change := range known.apply(response) {
				if !yield(change, nil) {
					return
				}
			}
		}
	}
}

// knownGrains are the grains that a watcher takes to exist.
type knownGrains struct {
	listings int // how many have started
	listing  bool
	seenIn   map[string]int // the value of listings when a grain was last heard of
}

// apply returns a response's changes and, if it ends a listing, the deletion of each grain that it lacked.
func (k *knownGrains) apply(response *pb.WatchResponse) []Change {
	if response.ListingStarts {
		k.listings++
		k.listing = true
	}
	changes := api.Each(response.Changes, api.DecodeChange)
	for i, change := range changes {
		changes[i].Initial = k.listing && k.listings == 1
		if change.Deleted {
			delete(k.seenIn, change.Key)
		} else {
			k.seenIn[change.Key] = k.listings
		}
	}
	if !response.ListingEnds {
		return changes
	}
	k.listing = false
	for _, key := range slices.Sorted(maps.Keys(k.seenIn)) {
		if k.seenIn[key] < k.listings {
			delete(k.seenIn, key)
			changes = append(changes, Change{Key: key, Deleted: true})
		}
	}
	return changes
}
