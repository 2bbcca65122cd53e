package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/grainmill/grainmill/client"
)

// everyWindow has a sum over each window, in 100 partitions. The tests check the rows; here an event only has
// to be taken without a failure or a dead letter, and the window to give some row.
var everyWindow = []string{
	"length(1000)", "lengthBatch(100)", "time(1 sec)", "timeBatch(100)", "timeLength(1 sec, 1000)", "externalTime(t, 10 sec)",
	"externalTimeBatch(t, 10 sec)", "session(1 sec)", "sort(1000, v, 'asc')", "delay(100)", "batch()", "cron('* * * * * ?')",
	"frequent(100, v)", "lossyFrequent(0.001, 0.0005, v)", "unique:length(v, 500)", "unique:lengthBatch(v, 100)", "unique:time(v, 1 sec)",
	"unique:timeBatch(v, 100)", "unique:first(v)", "unique:ever(v)", "unique:deduplicate(v, 1 sec)",
}

func init() {
	workloads["windows"] = func(b *bench) error {
		var features []feature
		for i, window := range everyWindow {
			source := strings.Replace(fmt.Sprintf(windowApp, "k", window+" select k, sum(v) as sum"), "v long", "v long, t long", 1)
			path, err := b.writeFile(fmt.Sprint("window", i, ".yaml"), []byte(source))
			if err != nil {
				return err
			}
			name, _, _ := strings.Cut(window, "(")
			features = append(features, feature{name: name + " events", size: 50_000, app: path, prepare: feedWindow, check: gaveRows, checked: "every event was taken"})
		}
		return b.timeFeatures(features)
	}
}

func feedWindow(b *bench, n *node, size int) (func() error, error) {
	random, events := rand.New(rand.NewPCG(6, 6)), make([]client.Event, size)
	for i := range events {
		key := fmt.Sprint("k", random.IntN(100))
		events[i] = client.Event{Key: key, Payload: client.JSON(struct {
			reading
			T int `json:"t"`
		}{reading{key, random.Int64N(1000)}, i})}
	}
	topic := n.Topic("windows", "readings")
	feed := repeat(size, func(i int) error { return topic.AppendAsync(b.ctx, events[i]) })
	return func() error { return errors.Join(feed(), n.Wait(b.ctx, "windows")) }, nil
}

func gaveRows(b *bench, n *node, _ int) error {
	for _, err := range n.Topic("windows", "results").Follow(b.ctx, client.Oldest()) {
		return err
	}
	return errors.New("WRONG: no row")
}
