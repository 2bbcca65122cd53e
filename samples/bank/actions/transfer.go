package actions

import (
	"errors"

	"github.com/grainmill/grainmill/handler"
)

// Transfer is the payload of transfer, which runs at the payer's account.
type Transfer struct {
	To     string `json:"to"`
	Amount int64  `json:"amount"`
	Memo   string `json:"memo,omitempty"`
}

// draft is money between two accounts. The debit and the send commit together, and the message takes effect
// exactly once, so no crash can lose or double it.
//
// It travels by Send and not by Call: a call that has timed out may still take effect, so its payer could
// neither keep the debit nor refund it.
type draft struct {
	Transfer
	From    string `json:"from"`
	Caller  string `json:"caller"`            // the token of whoever waits for the outcome
	Refusal string `json:"refusal,omitempty"` // on its way back
}

func transfer(g *handler.Grain, a *Account, t Transfer) error {
	if t.To == "" || len(t.To) > 256 {
		return reject(`"to" must name an account, in at most 256 bytes`)
	}
	if err := a.cover(t.Amount); err != nil {
		return err
	}
	a.book(g, Entry{Kind: "sent", Amount: -t.Amount, Other: t.To, Memo: t.Memo})
	g.Send("accounts", t.To, "credit", handler.JSON(draft{Transfer: t, From: g.Key(), Caller: g.DeferReply()}))
	return nil
}

// credit never rejects a draft, which would leave the money in a dead letter. It sends it back.
func credit(g *handler.Grain, _ handler.Message, d draft) error {
	var a Account
	switch err := g.Value().Decode(&a); {
	case err != nil:
		return err
	case !g.Value().Exists():
		d.Refusal = "there is no account " + d.To
	case d.Amount > maxBalance-a.Balance:
		d.Refusal = "account " + d.To + " is full"
	default:
		a.book(g, Entry{Kind: "received", Amount: d.Amount, Other: d.From, Memo: d.Memo})
		g.SetValue(handler.JSON(a))
		g.ReplyTo(d.Caller, handler.JSON(d.Transfer))
		return nil
	}
	g.Send("accounts", d.From, "refund", handler.JSON(d))
	return nil
}

func refund(g *handler.Grain, a *Account, d draft) error {
	a.book(g, Entry{Kind: "refund", Amount: d.Amount, Other: d.To, Memo: d.Memo})
	g.RejectTo(d.Caller, errors.New(d.Refusal))
	return nil
}
