package backup_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/backup"
	"github.com/grainmill/grainmill/internal/testbed"
	bank "github.com/grainmill/grainmill/samples/bank/actions"
	wordcount "github.com/grainmill/grainmill/samples/wordcount/actions"
)

const (
	accounts     = 16
	wordsPerLine = 8
)

// load moves money and counts words until it is stopped.
type load struct {
	transfers, lines atomic.Int64 // acknowledged
	stop             func()
}

func startLoad(t *testing.T, c *client.Client) *load {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	l := &load{stop: func() { cancel(); running.Wait() }}
	t.Cleanup(l.stop)
	repeat := func(count *atomic.Int64, step func(*rand.Rand) error) {
		for seed := range uint64(8) {
			running.Go(func() {
				for r := rand.New(rand.NewPCG(seed, 0)); ctx.Err() == nil; {
					if err := step(r); err == nil {
						count.Add(1)
					} else if ctx.Err() == nil {
						t.Error(err)
						return
					}
				}
			})
		}
	}
	repeat(&l.transfers, func(r *rand.Rand) error {
		transfer := bank.Transfer{To: fmt.Sprint(r.IntN(accounts)), Amount: 1 + r.Int64N(100)}
		_, err := c.Table("bank", "accounts").Invoke(ctx, fmt.Sprint(r.IntN(accounts)), "transfer", client.JSON(transfer))
		return err
	})
	repeat(&l.lines, func(r *rand.Rand) error {
		line := wordcount.Line{DocName: "doc", Line: "all bees can dance every fine green hour"}
		return c.Topic("wordcount", "line_topic").Append(ctx, client.Event{Key: fmt.Sprint(r.Int()), Payload: client.JSON(line)})
	})
	return l
}

func (l *load) advance(t *testing.T) {
	enough := l.transfers.Load() + 50
	testbed.Eventually(t, "transfers", func() bool { return l.transfers.Load() >= enough || t.Failed() })
}

// audit checks that no money has come or gone, and that each line in the topic has been counted once.
func audit(t *testing.T, c *client.Client, leastLines int64) {
	t.Helper()
	ctx := testbed.Context(t)
	if total := money(t, c); total.Balance != accounts*opening {
		t.Errorf("the bank is off by %d", total.Balance-accounts*opening)
	}
	check(t, c.Wait(ctx, "wordcount"))
	var lines, words int64
	for _, err := range c.Topic("wordcount", "line_topic").Read(ctx, client.Oldest()) {
		check(t, err)
		lines++
	}
	for _, letter := range "abcdefgh" {
		for entry, err := range c.Table("wordcount", "words_table").MapRange(ctx, string(letter), "counts", client.Range{}) {
			check(t, err)
			words += entry.Value.Int()
		}
	}
	var doc wordcount.DocStats
	stats, err := c.Table("wordcount", "doc_stats_table").Get(ctx, "doc")
	check(t, errors.Join(err, stats.Decode(&doc)))
	if lines < leastLines || words != lines*wordsPerLine || doc.NumWords != words {
		t.Errorf("of at least %d lines there are %d, with %d words by letter and %d by document", leastLines, lines, words, doc.NumWords)
	}
}

func busyCluster(t *testing.T) (*testbed.Cluster, *load) {
	c := testbed.StartCluster(t, 3, "--shards", "4")
	for _, name := range []string{"bank", "wordcount"} {
		c.Nodes[0].Must("", "deploy", sample(t, name), "--token-file", c.TokenFile())
	}
	openAccounts(t, c.Client(), numbered(accounts)...)
	return c, startLoad(t, c.Client())
}

// grow makes a cluster of three from a directory, and takes its first node away.
func grow(t *testing.T, dir, peerAddr string) *testbed.Cluster {
	c := testbed.NewCluster(t, nil)
	first := c.NewNode()
	first.Data, first.PeerAddr = dir, peerAddr
	first.Restart()
	c.Add()
	c.Add()
	if status := c.Settle(); len(status.Shards) != 4 {
		t.Errorf("the new cluster has %d shards", len(status.Shards))
	}
	first.Stop()
	return c
}

func TestBackupsOfABusyClusterAreExact(t *testing.T) {
	t.Parallel()
	c, l := busyCluster(t)
	token, err := c.Client().CreateToken(testbed.Context(t), client.Token{Name: "kept", Apps: []string{client.AllApps}, Rights: []client.Right{client.RightAdmin}})
	check(t, err)
	dirs, lines := make([]string, len(c.Nodes)), make([]int64, len(c.Nodes))
	for i, n := range c.Nodes {
		l.advance(t)
		file := filepath.Join(t.TempDir(), "backup")
		dirs[i], lines[i] = newDir(t), l.lines.Load()
		n.Must("", "backup", file, "--token-file", c.TokenFile())
		if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("the file is %v, %v", info, err)
		}
		if made := offline[backup.Result](t, "restore", file, "--data", dirs[i]); made.Shards != 4 || !slices.Equal(made.Apps, []string{"bank", "wordcount"}) {
			t.Errorf("restored %+v", made)
		}
	}
	l.stop()
	audit(t, c.Client(), l.lines.Load())
	for _, n := range c.Nodes {
		n.Kill()
	}
	for i, dir := range dirs[1:] {
		s := serve(t, dir)
		audit(t, s.Client(), lines[i+1])
		s.Stop()
	}

	next := grow(t, dirs[0], testbed.FreeAddr(t))
	l = startLoad(t, next.Client())
	l.advance(t)
	l.stop()
	audit(t, next.Client(client.WithToken(token.Secret)), lines[0]+l.lines.Load())
}

func TestRecoveryFromTheLossOfAMajority(t *testing.T) {
	t.Parallel()
	c, l := busyCluster(t)
	l.advance(t)
	stale, survivor := c.Nodes[0], c.Nodes[2]
	stale.Stop()
	l.advance(t)
	l.stop()
	audit(t, c.Client(), l.lines.Load()) // with two nodes left, each has all that was acknowledged
	dir := newDir(t)
	refused(t, "stop its node", "recover", "--from", survivor.Data, "--data", dir)
	c.Nodes[1].Kill()
	survivor.Kill()

	stranger := testbed.Start(t, "serve")
	stranger.Stop()
	refused(t, "is no member", "recover", "--from", survivor.Data, "--from", stranger.Data, "--data", dir)
	refused(t, "no data directory", "recover", "--from", t.TempDir(), "--data", dir)

	before := contents(t, survivor.Data)
	report := offline[backup.Report](t, "recover", "--from", stale.Data, "--from", survivor.Data, "--data", dir)
	if !maps.Equal(before, contents(t, survivor.Data)) {
		t.Error("the survivor's files have changed")
	}
	if len(report.Repairs) > 0 || len(report.Sources) != 4 || slices.ContainsFunc(report.Sources, func(s backup.Source) bool { return s.From != survivor.Data }) {
		t.Errorf("the report is %+v", report)
	}

	// An old node comes back, and finds the new cluster at the address of a peer. It must not count as a member.
	stale.Restart()
	next := grow(t, dir, survivor.PeerAddr)
	audit(t, next.Client(), l.lines.Load())
	status, err := stale.Status(testbed.Context(t))
	check(t, err)
	for _, shard := range status.Shards {
		if shard.Leader != "" {
			t.Errorf("the old node has found a leader: %+v", status)
		}
	}
}
