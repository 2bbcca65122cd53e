// Package actions is the bank's logic. Amounts are whole cents.
package actions

import (
	"fmt"
	"time"

	"github.com/grainmill/grainmill/handler"
)

// All has an entry for each action in app.yaml.
var All = handler.Actions{
	"open":     open,
	"deposit":  onAccount(deposit),
	"transfer": onAccount(transfer),
	"credit":   handler.Typed(credit),
	"refund":   onAccount(refund),
	"hold":     onAccount(hold),
	"capture":  onAccount(capture),
	"expire":   onAccount(expire),
}

// Account is the value of a grain of accounts.
type Account struct {
	Balance int64 `json:"balance"`
	Held    int64 `json:"held"` // the part of the balance that only a capture can spend
}

// Entry is an item of an account's history. The amounts of all add up to its balance.
type Entry struct {
	Time   time.Time `json:"time"`
	Kind   string    `json:"kind"` // deposit, sent, received or refund
	Amount int64     `json:"amount"`
	Other  string    `json:"other,omitempty"`
	Memo   string    `json:"memo,omitempty"`
}

// maxBalance keeps sums far from overflow.
const maxBalance = 1e15

func reject(format string, args ...any) error { return handler.Reject(fmt.Errorf(format, args...)) }

// onAccount makes an action that changes an open account, and replies with it unless it defers its reply.
func onAccount[T any](change func(g *handler.Grain, a *Account, payload T) error) handler.Action {
	return handler.Typed(func(g *handler.Grain, _ handler.Message, payload T) error {
		if !g.Value().Exists() {
			return reject("there is no account %s", g.Key())
		}
		var a Account
		if err := g.Value().Decode(&a); err != nil {
			return err
		}
		if err := change(g, &a, payload); err != nil {
			return err
		}
		g.SetValue(handler.JSON(a))
		g.Reply(g.Value())
		return nil
	})
}

// book is the only way in which a balance changes.
func (a *Account) book(g *handler.Grain, e Entry) {
	a.Balance, e.Time = a.Balance+e.Amount, g.Now().UTC()
	g.List("history").Append(handler.JSON(e))
}

func (a *Account) cover(amount int64) error {
	if amount <= 0 {
		return reject("the amount must be above 0")
	}
	if free := a.Balance - a.Held; amount > free {
		return reject("insufficient funds: %d of %d", free, amount)
	}
	return nil
}

func open(g *handler.Grain, _ handler.Message) error {
	if g.Value().Exists() {
		return reject("account %s is already open", g.Key())
	}
	g.SetValue(handler.JSON(Account{}))
	g.Reply(g.Value())
	return nil
}

func deposit(g *handler.Grain, a *Account, amount int64) error {
	if amount <= 0 || amount > maxBalance-a.Balance {
		return reject("the amount must be from 1 to %d", maxBalance-a.Balance)
	}
	a.book(g, Entry{Kind: "deposit", Amount: amount})
	return nil
}
