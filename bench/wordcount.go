package main

import (
	"strings"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/samples/wordcount/actions"
)

const wordCountApp = "samples/wordcount/app.yaml"

func init() {
	workloads["w1"] = func(b *bench) error {
		return b.withApp(wordCountApp, func(n *node) error { return b.wordCount(n, "W1", 8) })
	}
}

// wordCount times the sample, from the first append until every count has committed.
func (b *bench) wordCount(n *node, label string, parts int) error {
	data, want, err := b.input("w1-%02d.txt", parts)
	if err != nil {
		return err
	}
	topic := n.Topic("wordcount", "line_topic")
	seconds, note, err := n.timed(func() error {
		for _, part := range data {
			for record := range strings.Lines(part) {
				doc, line, _ := strings.Cut(record[:len(record)-1], "\t")
				event := client.Event{Key: actions.Start(line, 2), Payload: client.JSON(actions.Line{DocName: doc, Line: line})}
				if err := topic.AppendAsync(b.ctx, event); err != nil {
					return err
				}
			}
		}
		return n.Wait(b.ctx, "wordcount")
	})
	if err != nil {
		return err
	}
	got, err := b.wordCountSums(n)
	if err == nil {
		err = got.check(want)
	}
	if err == nil {
		b.report(label+" lines/s", float64(want.records)/seconds, note)
		b.report(label+" peak MiB", n.memory("VmHWM"), "server and plugin")
	}
	return err
}

func (b *bench) wordCountSums(n *node) (got sums, _ error) {
	words := n.Table("wordcount", "words_table")
	for letter, err := range words.Scan(b.ctx, client.Range{}) {
		if err != nil {
			return got, err
		}
		for word, err := range words.MapRange(b.ctx, letter.Key, "counts", client.Range{}) {
			if err != nil {
				return got, err
			}
			got.addWord(word.Key, word.Value.Int())
		}
	}
	for doc, err := range n.Table("wordcount", "doc_stats_table").Scan(b.ctx, client.Range{}) {
		var stats actions.DocStats
		if err == nil {
			err = doc.Value.Decode(&stats)
		}
		if err != nil {
			return got, err
		}
		got.docSum += uint64(stats.NumWords+stats.NumPeriods<<32) * hash(doc.Key)
	}
	return got, nil
}
