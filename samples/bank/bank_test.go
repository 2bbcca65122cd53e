package bank_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/samples/bank/actions"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const (
	accounts = 8
	opening  = 1000
)

type bank struct {
	t *testing.T
	*client.Client
	accounts *client.Table
	done     atomic.Int64
	paid     sync.Map // by memo, whether the caller was told that the money arrived
}

func TestKillsNeverChangeTheTotal(t *testing.T) {
	s := testbed.Start(t, "run", "app.yaml")
	b := &bank{t: t, Client: s.Client()}
	b.accounts = b.Table("bank", "accounts")
	for i := range accounts {
		if !b.invoke(fmt.Sprint(i), "open", client.Value{}) || !b.invoke(fmt.Sprint(i), "deposit", client.Int(opening)) {
			t.Fatal("an account was refused")
		}
	}
	for round := range uint64(3) {
		var stop atomic.Bool
		var customers sync.WaitGroup
		for customer := range uint64(16) {
			customers.Go(func() {
				r := rand.New(rand.NewPCG(round, customer))
				for n := 0; !stop.Load() && !t.Failed(); n++ {
					b.trade(r, fmt.Sprint(round, "-", customer, "-", n))
					b.done.Add(1)
				}
			})
		}
		for range 2 {
			enough := b.done.Load() + 200
			testbed.Eventually(t, "transfers", func() bool { return b.done.Load() >= enough || t.Failed() })
			s.Kill()
			s.Restart()
		}
		stop.Store(true)
		customers.Wait()
		b.audit()
	}
}

// invoke reports whether the call was accepted. The client retries through the outages.
func (b *bank) invoke(account, action string, payload client.Value) bool {
	_, err := b.accounts.Invoke(b.t.Context(), account, action, payload)
	if err != nil && !errors.Is(err, client.ErrRejected) {
		b.t.Error(err)
	}
	return err == nil
}

// trade does one random thing. Some payees do not exist, and some amounts are negative or too large.
func (b *bank) trade(r *rand.Rand, memo string) {
	from := fmt.Sprint(r.IntN(accounts))
	transfer := actions.Transfer{To: fmt.Sprint(r.IntN(accounts + 1)), Amount: r.Int64N(opening/2) - 10, Memo: memo}
	switch r.IntN(4) {
	case 0:
		if _, err := b.Topic("bank", "payments").AppendBatch(b.t.Context(), "", []client.Event{{Key: from, Payload: client.JSON(transfer)}}); err != nil {
			b.t.Error(err)
		}
	case 1: // the capture races the timer
		b.invoke(from, "hold", client.JSON(actions.Hold{ID: memo, Amount: transfer.Amount, For: fmt.Sprint(1+r.IntN(20), "ms")}))
		b.paid.Store(memo, b.invoke(from, "capture", client.JSON(actions.Capture{ID: memo, To: transfer.To})))
	default:
		b.paid.Store(memo, b.invoke(from, "transfer", client.JSON(transfer)))
	}
}

func (b *bank) audit() {
	t, ctx := b.t, testbed.Context(b.t)
	if settled, err := b.Settle(ctx, "bank"); err != nil || settled.BlockedCount > 0 {
		t.Fatalf("%+v, %v", settled, err)
	}
	var total int64
	received, refunds := map[string]int{}, 0
	for grain, err := range b.accounts.Scan(ctx, client.Range{}) {
		var a actions.Account
		if err := errors.Join(err, grain.Value.Decode(&a)); err != nil || a.Balance < 0 || a.Held != 0 {
			t.Fatalf("account %s is %+v, %v", grain.Key, a, err)
		}
		total += a.Balance
		for item, err := range b.accounts.ListRange(ctx, grain.Key, "history", 0) {
			var e actions.Entry
			if err := errors.Join(err, item.Value.Decode(&e)); err != nil {
				t.Fatal(err)
			}
			switch a.Balance -= e.Amount; e.Kind {
			case "refund":
				refunds++
			case "received":
				if received[e.Memo]++; received[e.Memo] > 1 {
					t.Errorf("transfer %s arrived twice", e.Memo)
				}
			}
		}
		if a.Balance != 0 {
			t.Errorf("account %s is %d off its history", grain.Key, a.Balance)
		}
	}
	if total != accounts*opening || len(received) == 0 || refunds == 0 {
		t.Errorf("the total is %d, after %d transfers and %d refunds", total, len(received), refunds)
	}
	for memo, paid := range b.paid.Range {
		if n := received[memo.(string)]; paid != (n == 1) {
			t.Errorf("transfer %s arrived %d times, and its caller was told %t", memo, n, paid)
		}
	}
}
