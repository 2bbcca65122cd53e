package actions

import (
	"time"

	"github.com/grainmill/grainmill/handler"
)

// Hold is the payload of hold, which sets money aside until it is captured or its time is up.
type Hold struct {
	ID     string `json:"id"`
	Amount int64  `json:"amount"`
	For    string `json:"for"` // as in "15m"
}

// Capture is the payload of capture, which transfers what a hold has set aside.
type Capture struct {
	ID string `json:"id"`
	To string `json:"to"`
}

func hold(g *handler.Grain, a *Account, h Hold) error {
	lasts, err := time.ParseDuration(h.For)
	switch {
	case err != nil || lasts <= 0:
		return reject(`"for" must be a time such as "15m"`)
	case h.ID == "" || len(h.ID) > 64:
		return reject(`"id" must have 1 to 64 bytes`)
	case g.Map("holds").Get(h.ID).Exists():
		return reject("there is already a hold %s", h.ID)
	}
	if err := a.cover(h.Amount); err != nil {
		return err
	}
	a.Held += h.Amount
	g.Map("holds").Put(h.ID, handler.Int(h.Amount))
	g.SetTimer("hold "+h.ID, g.Now().Add(lasts), "expire", handler.Text(h.ID))
	return nil
}

func capture(g *handler.Grain, a *Account, c Capture) error {
	if !g.Map("holds").Get(c.ID).Exists() {
		return reject("there is no hold %s; it may have expired", c.ID)
	}
	// If the transfer is rejected, the whole turn is undone and the hold stays.
	return transfer(g, a, Transfer{To: c.To, Amount: release(g, a, c.ID), Memo: c.ID})
}

func expire(g *handler.Grain, a *Account, id string) error {
	release(g, a, id)
	return nil
}

func release(g *handler.Grain, a *Account, id string) (amount int64) {
	amount = g.Map("holds").Get(id).Int()
	a.Held -= amount
	g.Map("holds").Delete(id)
	g.CancelTimer("hold " + id)
	return amount
}
