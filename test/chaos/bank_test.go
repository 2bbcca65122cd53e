package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/samples/bank/actions"
)

const accounts = 8

// bank is what the clients have seen of the accounts.
type bank struct {
	began time.Time

	mu       sync.Mutex
	history  []porcupine.Operation
	balances [accounts]int64
	entries  [accounts]int64
}

// step is one turn or read of an account, with its outcome. A transfer is two, and both lie within its call.
type step struct {
	account int
	change  int64 // 0 for a read
	refused bool  // for want of funds
	balance int64 // afterwards, or unseen
}

const unseen = -1

var accountModel = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, _ any) (bool, any) {
		s, balance := input.(step), state.(int64)
		if s.refused {
			return balance+s.change < 0, balance
		}
		balance += s.change
		return balance >= 0 && (s.balance == unseen || s.balance == balance), balance
	},
}

func (b *bank) record(called time.Time, steps ...step) {
	returned := time.Since(b.began)
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range steps {
		b.history = append(b.history, porcupine.Operation{Input: s, Call: int64(called.Sub(b.began)), Return: int64(returned)})
		if !s.refused && s.change != 0 {
			b.balances[s.account] += s.change
			b.entries[s.account]++
		}
	}
}

func accountKey(account int) string { return fmt.Sprint("account", account) }

func balanceOf(v client.Value, err error) (int64, error) {
	var a actions.Account
	if err == nil {
		err = v.Decode(&a)
	}
	return a.Balance, err
}

func (l *load) openAccounts() {
	l.bank.began = time.Now()
	for account := range accounts {
		_, err := l.invoke("bank", "accounts", accountKey(account), "open", "open", client.Value{})
		check(l.t, err)
	}
}

func (l *load) moveMoney(random *rand.Rand, id string) error {
	from, called := random.IntN(accounts), time.Now()
	if amount := 1 + random.Int64N(100); random.IntN(4) == 0 {
		balance, err := balanceOf(l.invoke("bank", "accounts", accountKey(from), "deposit", id, client.Int(amount)))
		if err == nil {
			l.bank.record(called, step{account: from, change: amount, balance: balance})
		}
		return err
	}
	to, amount := (from+1+random.IntN(accounts-1))%accounts, 1+random.Int64N(1<<random.IntN(16))
	_, err := l.invoke("bank", "accounts", accountKey(from), "transfer", id, client.JSON(actions.Transfer{To: accountKey(to), Amount: amount}))
	if errors.Is(err, client.ErrRejected) {
		l.bank.record(called, step{account: from, change: -amount, refused: true})
		return nil
	} else if err == nil {
		l.bank.record(called, step{account: from, change: -amount, balance: unseen}, step{account: to, change: amount, balance: unseen})
	}
	return err
}

func (l *load) readAccount(random *rand.Rand, _ string) error {
	account := random.IntN(accounts)
	return l.ask(func(ctx context.Context, c *client.Client) error {
		called := time.Now()
		balance, err := balanceOf(c.Table("bank", "accounts").Get(ctx, accountKey(account)))
		if err == nil {
			l.bank.record(called, step{account: account, balance: balance})
		}
		return err
	})
}

func (l *load) checkHistory() {
	var byAccount [accounts][]porcupine.Operation
	for _, op := range l.bank.history {
		account := op.Input.(step).account
		byAccount[account] = append(byAccount[account], op)
	}
	for account, history := range byAccount {
		if result := porcupine.CheckOperationsTimeout(accountModel, history, testbed.Patience); result != porcupine.Ok {
			l.t.Errorf("the history is not linearizable: %s is %s, with %d operations", accountKey(account), result, len(history))
		}
	}
}

func (l *load) checkAccounts(ctx context.Context, c *client.Client) {
	table := c.Table("bank", "accounts")
	for account := range accounts {
		balance, err := balanceOf(table.Get(ctx, accountKey(account)))
		check(l.t, err)
		var entries int64
		for last, err := range table.ListRange(ctx, accountKey(account), "history", -1) {
			check(l.t, err)
			entries = last.Index + 1
		}
		if balance != l.bank.balances[account] || entries != l.bank.entries[account] {
			l.t.Errorf("the totals are wrong: %s has %d after %d entries, want %d after %d",
				accountKey(account), balance, entries, l.bank.balances[account], l.bank.entries[account])
		}
	}
}
