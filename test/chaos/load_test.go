package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/samples/wordcount/actions"
)

var apps = []string{"bank", "wordcount", "timers"}

// load is the clients. Each repeats a request under one idempotency key until it has an outcome, so what the
// apps must hold in the end is known exactly.
type load struct {
	*world
	workers  sync.WaitGroup
	stopping atomic.Bool
	stuck    sync.Once
	steps    []*atomic.Int64 // of each worker

	bank   bank
	words  map[string]int64
	docs   map[string]actions.DocStats
	alarms map[string]int64
}

func startLoad(w *world) *load {
	l := &load{world: w, words: map[string]int64{}, docs: map[string]actions.DocStats{}, alarms: map[string]int64{}}
	l.openAccounts()
	w.t.Cleanup(l.workers.Wait)
	for range 3 {
		l.work(l.moveMoney)
		l.work(l.readAccount)
	}
	l.work(l.appendLines)
	l.work(l.setAlarm)
	return l
}

// work repeats a step, which gets an idempotency key of its own.
func (l *load) work(step func(random *rand.Rand, id string) error) {
	steps := new(atomic.Int64)
	l.steps = append(l.steps, steps)
	number := len(l.steps)
	l.workers.Go(func() {
		for random := rand.New(rand.NewPCG(*seed, uint64(number))); !l.stopping.Load(); steps.Add(1) {
			if err := step(random, fmt.Sprint(number, "-", steps.Load())); l.t.Context().Err() != nil {
				return
			} else if err != nil {
				l.t.Errorf("client %d: %v", number, err)
				if errors.Is(err, context.DeadlineExceeded) {
					l.stuck.Do(l.explainHang)
				}
				return
			}
			time.Sleep(time.Duration(random.IntN(80)) * time.Millisecond)
		}
	})
}

// explainHang logs what the apps wait for, and has every node and plugin print its stacks and end.
func (l *load) explainHang() {
	ctx, cancel := context.WithTimeout(l.t.Context(), 10*time.Second)
	defer cancel()
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.clients[l.members[0]]
	cluster, err := c.Cluster(ctx)
	l.t.Logf("%+v, %v", cluster, err)
	for _, app := range apps {
		status, err := c.Status(ctx, app)
		l.t.Logf("%s: %+v, %v", app, status, err)
	}
	for _, n := range l.members {
		for _, plugin := range n.Children() {
			_ = syscall.Kill(plugin, syscall.SIGQUIT) // it may have ended
		}
		n.Signal(syscall.SIGQUIT)
	}
	for _, n := range l.members {
		n.Wait()
	}
}

func (l *load) ask(attempt func(context.Context, *client.Client) error) error {
	ctx, cancel := context.WithTimeout(l.t.Context(), testbed.Patience/2)
	defer cancel()
	return l.persist(ctx, time.Second, attempt)
}

func (l *load) invoke(app, table, key, action, id string, payload client.Value) (reply client.Value, _ error) {
	err := l.ask(func(ctx context.Context, c *client.Client) (err error) {
		reply, err = c.Table(app, table).Invoke(ctx, key, action, payload, client.WithID(id))
		return err
	})
	return reply, err
}

// awaitProgress returns once every client has finished another request.
func (l *load) awaitProgress() {
	var before []int64
	for _, steps := range l.steps {
		before = append(before, steps.Load())
	}
	for i, steps := range l.steps {
		testbed.Eventually(l.t, fmt.Sprint("an answer to client ", i+1), func() bool { return steps.Load() > before[i] || l.t.Failed() })
	}
}

func (l *load) appendLines(random *rand.Rand, id string) error {
	events := make([]client.Event, 1+random.IntN(8))
	for i := range events {
		doc, words := fmt.Sprint("doc", random.IntN(5)), make([]string, 1+random.IntN(10))
		for j := range words {
			words[j] = fmt.Sprintf("%c%d", 'a'+random.IntN(26), random.IntN(20))
			l.words[words[j]]++
		}
		l.docs[doc] = actions.DocStats{NumPeriods: l.docs[doc].NumPeriods + 1, NumWords: l.docs[doc].NumWords + int64(len(words))}
		events[i] = client.Event{Key: words[0], Payload: client.JSON(actions.Line{DocName: doc, Line: strings.Join(words, " ") + "."})}
	}
	return l.ask(func(ctx context.Context, c *client.Client) error {
		_, err := c.Topic("wordcount", "line_topic").AppendBatch(ctx, id, events)
		return err
	})
}

const longestAlarm = 1500 * time.Millisecond

func (l *load) setAlarm(random *rand.Rand, id string) error {
	l.alarms[id] = 1
	_, err := l.invoke("timers", "clocks", fmt.Sprint("clock", random.IntN(10)), "set", id, client.JSON(map[string]any{
		"name": id, "millis": random.Int64N(longestAlarm.Milliseconds()), "tally": fmt.Sprint("tally", random.IntN(6)),
	}))
	return err
}

func (l *load) stop() {
	l.stopping.Store(true)
	l.workers.Wait()
}

// finish stops the clients, and checks all that they have done.
func (l *load) finish() {
	l.stop()
	allDue := time.Now().Add(longestAlarm)
	l.checkHistory()
	c, ctx := l.cluster.Client(), testbed.Context(l.t)
	time.Sleep(time.Until(allDue))
	for _, app := range apps {
		if err := c.Wait(ctx, app); err != nil {
			l.t.Errorf("the totals are wrong: %s: %v", app, err)
			for letter := range c.DeadLetters(ctx, app) {
				l.t.Log(letter.Error)
				break
			}
		}
	}
	l.checkAccounts(ctx, c)
	docs := map[string]actions.DocStats{}
	for entry, err := range c.Table("wordcount", "doc_stats_table").Scan(ctx, client.Range{}) {
		check(l.t, err)
		var stats actions.DocStats
		check(l.t, entry.Value.Decode(&stats))
		docs[entry.Key] = stats
	}
	if !reflect.DeepEqual(docs, l.docs) {
		l.t.Errorf("the totals are wrong: the documents have %v, want %v", docs, l.docs)
	}
	words := l.checkCounts(ctx, c.Table("wordcount", "words_table"), l.words)
	alarms := l.checkCounts(ctx, c.Table("timers", "tallies"), l.alarms)
	l.t.Logf("checked %d operations on accounts, %d words and %d timers", len(l.bank.history), words, alarms)
}

// checkCounts compares the maps "counts" of a table's grains with want, and returns their sum.
func (l *load) checkCounts(ctx context.Context, table *client.Table, want map[string]int64) (sum int64) {
	got := map[string]int64{}
	for grain, err := range table.Scan(ctx, client.Range{}) {
		check(l.t, err)
		for entry, err := range table.MapRange(ctx, grain.Key, "counts", client.Range{}) {
			check(l.t, err)
			got[entry.Key] += entry.Value.Int()
			sum += entry.Value.Int()
		}
	}
	for key, count := range want {
		if got[key] != count || len(got) != len(want) {
			l.t.Errorf("the totals are wrong: %d keys, want %d; %s was counted %d times, want %d", len(got), len(want), key, got[key], count)
			break
		}
	}
	return sum
}
