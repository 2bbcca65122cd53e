package backup_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/backup"
	"github.com/grainmill/grainmill/internal/cluster"
	"github.com/grainmill/grainmill/internal/keyhash"
	"github.com/grainmill/grainmill/internal/shard"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/samples/bank/actions"
)

// without returns a copy of a stopped node's directory that lacks some replicas.
func without(t *testing.T, dir string, groups ...uint32) string {
	copied := newDir(t)
	check(t, os.CopyFS(copied, os.DirFS(dir)))
	host, err := shard.OpenHost(shard.Config{Dir: copied})
	check(t, err)
	for _, id := range groups {
		check(t, host.Remove(id))
	}
	check(t, host.Close())
	return copied
}

func keyOn(id uint32) string {
	for i := 0; ; i++ {
		if key := fmt.Sprint(i); keyhash.Shard(key, 2) == id {
			return key
		}
	}
}

func count(r backup.Report, kind string, shard int) (n int64) {
	for _, repair := range r.Repairs {
		if repair.Kind == kind && repair.Shard == shard {
			n += int64(max(repair.Count, 1))
		}
	}
	return n
}

// Copies of one server at two times stand in for survivors whose replicas are far apart. Shard 0 pays shard 1
// a cent at a time, so each batch of messages that the report names is a cent.
func TestRecoveryMendsCopiesThatDoNotFit(t *testing.T) {
	t.Parallel()
	payer, payee := keyOn(0), keyOn(1)
	cent := client.JSON(actions.Transfer{To: payee, Amount: 1})
	s := testbed.Start(t, "run", sample(t, "bank"), "--shards", "2")
	openAccounts(t, s.Client(), payer, payee)
	s.Stop()
	early := without(t, s.Data)

	s.Restart()
	c, ctx := s.Client(), testbed.Context(t)
	s.Must("", "deploy", sample(t, "bank", "tables:", "tables:\n  - table_name: later"), "--token-file", s.TokenFile())
	s.Must("", "deploy", sample(t, "wordcount"), "--token-file", s.TokenFile())
	payments := c.Topic("bank", "payments")
	check(t, payments.Append(ctx, client.Event{Key: payer, Payload: cent}))
	for e, err := range payments.Read(ctx, client.Oldest()) {
		check(t, err)
		check(t, payments.Commit(ctx, payee, e.Position))
	}
	paid := int64(1)
	money(t, c)
	s.Stop()

	recovered := func(from ...string) (backup.Report, string) {
		args := []string{"recover", "--allow-missing-shards", "--data", newDir(t)}
		for _, dir := range from {
			args = append(args, "--from", dir)
		}
		report := offline[backup.Report](t, args...)
		return report, report.Data
	}
	runsOn := func(dir string, total int64) *testbed.Server {
		t.Helper()
		s := serve(t, dir)
		invoke(t, s.Client(), payer, "transfer", cent)
		invoke(t, s.Client(), payee, "transfer", client.JSON(actions.Transfer{To: payer, Amount: 5}))
		if got := money(t, s.Client()).Balance; got != total {
			t.Errorf("the bank has %d, and by the report %d", got, total)
		}
		return s
	}

	var report backup.Report
	var dir string
	testbed.Eventually(t, "the payer to trim its outbox", func() bool {
		s.Restart()
		for start := time.Now(); time.Since(start) < 1500*time.Millisecond; { // trims are periodic, and nothing shows them
			invoke(t, c, payer, "transfer", cent)
			paid++
		}
		s.Stop()
		report, dir = recovered(without(t, early, 0), without(t, s.Data, 1))
		return count(report, backup.Lost, 1) > 0
	})
	runsOn(dir, 2*opening-count(report, backup.Lost, 1))

	report, dir = recovered(without(t, early, 1), without(t, s.Data, 0, cluster.Control))
	if count(report, backup.Doubled, 1) != paid || count(report, backup.LostDeploy, 1) != 2 || count(report, backup.Consumer, 1) != 1 {
		t.Errorf("after %d payments the report is %+v", paid, report)
	}
	back := runsOn(dir, 2*opening+paid)
	back.Must("", "read", "bank", "payments", "--consumer", payee)
	back.Must("", "deploy", sample(t, "wordcount"), "--token-file", back.TokenFile())
	back.Must("", "wait", "wordcount")

	half := without(t, s.Data, 0)
	refused(t, "copy of shards [0]", "recover", "--from", half, "--data", newDir(t))
	refused(t, "copy of the catalogue", "recover", "--from", without(t, half, cluster.Control), "--data", newDir(t))
	if report, dir = recovered(half); !slices.ContainsFunc(report.Repairs, func(r backup.Repair) bool { return r.Kind == backup.MissingShard && r.Shard == 0 }) {
		t.Errorf("the report is %+v", report)
	}
	empty := serve(t, dir)
	openAccounts(t, empty.Client(), payer)
	empty.Stop()
	runsOn(dir, 2*opening+paid)
}
