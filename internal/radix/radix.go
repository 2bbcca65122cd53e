// Package radix sorts the hundreds of thousands of things in an epoch, several times faster than by comparison.
package radix

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
)

// Item is something to sort: its rank, and the caller's number for it.
type Item struct {
	Rank uint64
	Ref  uint32
}

// RankInt returns a rank that orders as the numbers do.
func RankInt(n int64) uint64 { return uint64(n) ^ 1<<63 }

// Comparisons cost less than passes for few items, and for texts that agree for long.
const (
	fewItems = 48
	deepest  = 64
)

// Sort orders items by rank, and keeps equal ones in order. The result may be in other memory.
func Sort(items []Item) []Item {
	if len(items) < fewItems {
		slices.SortStableFunc(items, func(a, b Item) int { return cmp.Compare(a.Rank, b.Rank) })
		return items
	}
	var differ uint64
	for _, item := range items {
		differ |= item.Rank ^ items[0].Rank
	}
	spare := make([]Item, len(items))
	for shift := 0; shift < 64; shift += 8 {
		if byte(differ>>shift) == 0 {
			continue
		}
		var next [256]int
		for _, item := range items {
			next[byte(item.Rank>>shift)]++
		}
		start := 0
		for digit, count := range next {
			next[digit], start = start, start+count
		}
		for _, item := range items {
			digit := byte(item.Rank >> shift)
			spare[next[digit]] = item
			next[digit]++
		}
		items, spare = spare, items
	}
	return items
}

// SortTexts orders items by their texts, and spoils their ranks. The result may be in other memory.
func SortTexts(items []Item, text func(Item) string) []Item { return sortFrom(items, text, 0) }

// sortFrom sorts texts that agree in their first bytes by the next seven, and then the runs that still agree.
func sortFrom(items []Item, text func(Item) string, from int) []Item {
	if len(items) < fewItems || from > deepest {
		slices.SortFunc(items, func(a, b Item) int { return strings.Compare(text(a), text(b)) })
		return items
	}
	for i, item := range items {
		var next [8]byte
		next[7] = byte(copy(next[:7], text(item)[from:])) // a shorter text comes before one that goes on with zeros
		items[i].Rank = binary.BigEndian.Uint64(next[:])
	}
	items = Sort(items)
	for start, end := 0, 1; start < len(items); start, end = end, end+1 {
		for end < len(items) && items[end].Rank == items[start].Rank {
			end++
		}
		if run := items[start:end]; len(run) > 1 && byte(run[0].Rank) == 7 {
			copy(run, sortFrom(run, text, from+7))
		}
	}
	return items
}
