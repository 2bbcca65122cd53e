package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/samples/wordcount/actions"
)

func printDocs(ctx context.Context, docs *client.Table, paths []string) error {
	for _, path := range paths {
		var stats actions.DocStats
		value, err := docs.Get(ctx, docName(path))
		if err == nil {
			err = value.Decode(&stats)
		}
		if err != nil {
			return err
		}
		fmt.Printf("%s: %d words, %d periods\n", docName(path), stats.NumWords, stats.NumPeriods)
	}
	return nil
}

func printTop(ctx context.Context, letters *client.Table, top int) error {
	var words []client.Entry
	for letter, err := range letters.Scan(ctx, client.Range{}) {
		if err != nil {
			return err
		}
		for word, err := range letters.MapRange(ctx, letter.Key, "counts", client.Range{}) {
			if err != nil {
				return err
			}
			words = append(words, word)
		}
	}
	slices.SortFunc(words, func(a, b client.Entry) int {
		return cmp.Or(cmp.Compare(b.Value.Int(), a.Value.Int()), strings.Compare(a.Key, b.Key))
	})
	fmt.Printf("%d different words; the most frequent:\n", len(words))
	for _, word := range words[:max(0, min(top, len(words)))] {
		fmt.Printf("%10d  %q\n", word.Value.Int(), word.Key)
	}
	return nil
}
