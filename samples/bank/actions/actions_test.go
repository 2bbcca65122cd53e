package actions_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/handler/handlertest"
	"github.com/grainmill/grainmill/samples/bank/actions"
)

type bank struct {
	*handlertest.App
	t *testing.T
}

// newBank has the accounts ann, with 100, and bob.
func newBank(t *testing.T) bank {
	b := bank{handlertest.New(t, "../app.yaml", actions.All), t}
	b.replies("ann", "open", nil, `{"balance":0,"held":0}`)
	b.replies("bob", "open", nil, `{"balance":0,"held":0}`)
	b.replies("ann", "deposit", 100, `{"balance":100,"held":0}`)
	return b
}

func (b bank) replies(account, action string, payload any, want string) {
	b.t.Helper()
	if reply, err := b.Invoke("accounts", account, action, handler.JSON(payload)); err != nil || reply.String() != want {
		b.t.Errorf("%s gave %s, %v; want %s", action, reply, err, want)
	}
}

func (b bank) rejects(account, action string, payload any, want string) {
	b.t.Helper()
	if _, err := b.Invoke("accounts", account, action, handler.JSON(payload)); !errors.Is(err, handlertest.ErrRejected) || err.Error() != want {
		b.t.Errorf("%s gave %v; want %s", action, err, want)
	}
}

func (b bank) has(account string, balance, held int64) {
	b.t.Helper()
	var got actions.Account
	if err := b.Get("accounts", account).Decode(&got); err != nil || got != (actions.Account{Balance: balance, Held: held}) {
		b.t.Errorf("%s has %+v, %v; want %d with %d held", account, got, err, balance, held)
	}
}

func TestTransfer(t *testing.T) {
	b := newBank(t)
	b.Advance(time.Hour)
	b.replies("ann", "transfer", actions.Transfer{To: "bob", Amount: 30, Memo: "rent"}, `{"to":"bob","amount":30,"memo":"rent"}`)
	b.has("ann", 70, 0)
	b.has("bob", 30, 0)
	want := `[{"time":"2000-01-01T01:00:00Z","kind":"received","amount":30,"other":"ann","memo":"rent"}]`
	if got := fmt.Sprint(b.List("accounts", "bob", "history")); got != want {
		t.Errorf("bob's history is %s", got)
	}
}

func TestRejectionsCostNothing(t *testing.T) {
	b := newBank(t)
	b.replies("bob", "deposit", int64(1e15), `{"balance":1000000000000000,"held":0}`)
	b.rejects("ann", "transfer", actions.Transfer{To: "bob", Amount: 101}, "insufficient funds: 100 of 101")
	b.rejects("ann", "transfer", actions.Transfer{To: "bob", Amount: -1}, "the amount must be above 0")
	b.rejects("ann", "transfer", actions.Transfer{To: "bob", Amount: 1}, "account bob is full")
	b.rejects("ann", "transfer", actions.Transfer{To: "eve", Amount: 1}, "there is no account eve")
	b.rejects("eve", "transfer", actions.Transfer{To: "ann", Amount: 1}, "there is no account eve")
	b.rejects("ann", "deposit", -1, "the amount must be from 1 to 999999999999900")
	b.rejects("ann", "open", nil, "account ann is already open")
	b.has("ann", 100, 0)
	if b.Exists("accounts", "eve") || len(b.DeadLetters()) > 0 {
		t.Errorf("the rejections left a trace: %v", b.DeadLetters())
	}
}

func TestPayments(t *testing.T) {
	b := newBank(t)
	for range 2 {
		b.Append("payments", "ann", handler.JSON(actions.Transfer{To: "bob", Amount: 60}))
	}
	b.has("bob", 60, 0)
	if dead := b.DeadLetters(); len(dead) != 1 || dead[0].Error != "insufficient funds: 40 of 60" {
		t.Errorf("the dead letters are %v", dead)
	}
	b.replies("ann", "deposit", 20, `{"balance":60,"held":0}`)
	b.RetryDead()
	b.has("bob", 120, 0)
}

func TestHoldExpires(t *testing.T) {
	b := newBank(t)
	b.replies("ann", "hold", actions.Hold{ID: "hotel", Amount: 80, For: "15m"}, `{"balance":100,"held":80}`)
	b.rejects("ann", "transfer", actions.Transfer{To: "bob", Amount: 30}, "insufficient funds: 20 of 30")
	b.Advance(15*time.Minute - time.Millisecond)
	b.has("ann", 100, 80)
	b.Restart(time.Millisecond)
	b.has("ann", 100, 0)
	b.rejects("ann", "capture", actions.Capture{ID: "hotel", To: "bob"}, "there is no hold hotel; it may have expired")
}

func TestCapture(t *testing.T) {
	b := newBank(t)
	b.replies("ann", "hold", actions.Hold{ID: "hotel", Amount: 80, For: "15m"}, `{"balance":100,"held":80}`)
	b.rejects("ann", "capture", actions.Capture{ID: "hotel"}, `"to" must name an account, in at most 256 bytes`)
	b.has("ann", 100, 80)
	b.replies("ann", "capture", actions.Capture{ID: "hotel", To: "bob"}, `{"to":"bob","amount":80,"memo":"hotel"}`)
	b.Advance(time.Hour)
	b.has("ann", 20, 0)
	b.has("bob", 80, 0)
}
