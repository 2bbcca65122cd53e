package main

import (
	"bufio"
	"iter"
	"os"

	"github.com/grainmill/grainmill/internal/show"
)

var (
	stdout = bufio.NewWriterSize(os.Stdout, 64<<10)
	output = show.NewEncoder(stdout)
)

// printAll prints each item in its shape: the first limit of them, unless that is 0.
func printAll[Item, Shape any](items iter.Seq2[Item, error], limit int, shape func(Item) Shape) error {
	for item, err := range items {
		if err == nil {
			err = output.Encode(shape(item))
		}
		if limit--; err != nil || limit == 0 {
			return err
		}
	}
	return nil
}
