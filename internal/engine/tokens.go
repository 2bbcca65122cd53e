package engine

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/cluster"
	"github.com/grainmill/grainmill/internal/fault"
)

// Token is a token of the catalogue. It must not be changed.
type Token struct {
	auth.Token
	Valid context.Context // ends when the token is revoked or expires
	end   context.CancelFunc
}

// tokens indexes the tokens of one revision of the catalogue.
type tokens struct {
	mu       sync.Mutex
	revision uint64
	byName   map[string]*Token
	byHash   map[auth.Hash]*Token
}

// currentTokens brings the index up to date, and ends the tokens that have left the catalogue. A node that
// has just started knows none until its copy is current, since that may have tokens long revoked.
func (e *Engine) currentTokens() (map[string]*Token, map[auth.Hash]*Token) {
	ts := &e.tokens
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if !e.node.Synced() || e.node.Catalog().Revision == ts.revision {
		return ts.byName, ts.byHash
	}
	state, byName, byHash := e.node.Catalog(), map[string]*Token{}, map[auth.Hash]*Token{}
	for _, stored := range state.Tokens {
		t := ts.byHash[stored.Hash]
		if t == nil {
			if t = (&Token{Token: stored.Token}); t.Expires != 0 {
				t.Valid, t.end = context.WithDeadline(context.Background(), time.UnixMilli(t.Expires))
			} else {
				t.Valid, t.end = context.WithCancel(context.Background())
			}
		}
		byName[t.Name], byHash[stored.Hash] = t, t
	}
	for hash, t := range ts.byHash {
		if byHash[hash] == nil {
			t.end()
		}
	}
	ts.revision, ts.byName, ts.byHash = state.Revision, byName, byHash
	return byName, byHash
}

// CreateToken stores a token under a name that is free. Every token has a hash of its own, even one for a certificate.
func (e *Engine) CreateToken(t auth.Token, hash auth.Hash) error {
	return e.changeTokens(t.Name, func(s *catalog.State, at int, found bool) error {
		if found {
			return fault.Refused.Errorf("there is a token %q already; revoke it, or use another name", t.Name)
		}
		s.Tokens = slices.Insert(s.Tokens, at, catalog.Token{Token: t, Hash: hash})
		return nil
	})
}

// RevokeToken deletes a token.
func (e *Engine) RevokeToken(name string) error {
	return e.changeTokens(name, func(s *catalog.State, at int, found bool) error {
		if !found {
			return fault.NotFound.Errorf("there is no token %.200q", name)
		}
		s.Tokens = slices.Delete(s.Tokens, at, at+1)
		return nil
	})
}

// changeTokens returns once every node that is up honours the change.
func (e *Engine) changeTokens(name string, change func(s *catalog.State, at int, found bool) error) error {
	err := e.node.Update(e.life, func(s *catalog.State) error {
		at, found := slices.BinarySearchFunc(s.Tokens, name, func(t catalog.Token, name string) int { return strings.Compare(t.Name, name) })
		return change(s, at, found)
	})
	if err == nil {
		e.tellNodes(e.life, e.node.Catalog().Revision)
	}
	return err
}

// TokenByName returns nil if there is no such token.
func (e *Engine) TokenByName(name string) (*Token, error) {
	synced := e.node.Synced()
	byName, _ := e.currentTokens()
	return e.unlessInDoubt(byName[name], synced)
}

// TokenByHash returns nil if there is no such token.
func (e *Engine) TokenByHash(hash auth.Hash) (*Token, error) {
	synced := e.node.Synced()
	_, byHash := e.currentTokens()
	return e.unlessInDoubt(byHash[hash], synced)
}

// unlessInDoubt has a client ask again, not give up, where this node may only be behind.
func (e *Engine) unlessInDoubt(t *Token, synced bool) (*Token, error) {
	if t == nil && (!synced || e.node.Leader(cluster.Control) == "") {
		return nil, fault.Unavailable.Errorf("this node cannot check credentials until it has reached its cluster")
	}
	return t, nil
}

// Tokens returns every token, by name.
func (e *Engine) Tokens() (all []auth.Token) {
	for _, t := range e.node.Catalog().Tokens {
		all = append(all, t.Token)
	}
	return all
}
