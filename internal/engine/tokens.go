package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/keys"
)

// Token is a token of the catalogue. It must not be changed.
type Token struct {
	auth.Token
	Hash  auth.Hash       `json:"hash"`
	Valid context.Context `json:"-"` // ends when the token is revoked or expires
	end   context.CancelFunc
}

// tokens is the catalogue's tokens in memory, so that a check reads no disk.
type tokens struct {
	changing sync.Mutex

	mu     sync.RWMutex
	byName map[string]*Token
	byHash map[auth.Hash]*Token
}

func tokenKey(name string) []byte { return append(keys.Tokens.Of(0), name...) }

// load brings memory up to date with the catalogue, and ends the tokens that have left it.
func (ts *tokens) load(db pebble.Reader) error {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	byName, byHash := map[string]*Token{}, map[auth.Hash]*Token{}
	var parseErr error
	err := keys.Walk(db, keys.Tokens.All(), func(_, stored []byte) bool {
		t := new(Token)
		if parseErr = json.Unmarshal(stored, t); parseErr != nil {
			return false
		}
		if known := ts.byHash[t.Hash]; known != nil {
			t = known
		} else if t.Expires != 0 {
			t.Valid, t.end = context.WithDeadline(context.Background(), time.UnixMilli(t.Expires))
		} else {
			t.Valid, t.end = context.WithCancel(context.Background())
		}
		byName[t.Name], byHash[t.Hash] = t, t
		return true
	})
	if err = errors.Join(err, parseErr); err != nil {
		return fmt.Errorf("read tokens: %w", err)
	}
	for hash, t := range ts.byHash {
		if byHash[hash] == nil {
			t.end()
		}
	}
	ts.byName, ts.byHash = byName, byHash
	return nil
}

// CreateToken stores a token under a name that is free. Every token has a hash of its own, even one for a certificate.
func (e *Engine) CreateToken(t auth.Token, hash auth.Hash) error {
	return e.changeTokens(func(b *pebble.Batch) error {
		if e.TokenByName(t.Name) != nil {
			return fault.Refused.Errorf("there is a token %q already; revoke it, or use another name", t.Name)
		}
		stored, err := json.Marshal(Token{Token: t, Hash: hash})
		keys.Set(b, tokenKey(t.Name), stored)
		return err
	})
}

// RevokeToken deletes a token.
func (e *Engine) RevokeToken(name string) error {
	return e.changeTokens(func(b *pebble.Batch) error {
		if e.TokenByName(name) == nil {
			return fault.NotFound.Errorf("there is no token %.200q", name)
		}
		keys.Delete(b, tokenKey(name))
		return nil
	})
}

// changeTokens takes no caller's context: one that left before the commit would leave memory behind the catalogue.
func (e *Engine) changeTokens(stage func(*pebble.Batch) error) error {
	e.tokens.changing.Lock()
	defer e.tokens.changing.Unlock()
	var b pebble.Batch
	if err := stage(&b); err != nil {
		return err
	}
	if err := e.write(e.life, &b); err != nil {
		return err
	}
	return e.read(func() error { return e.tokens.load(e.db) })
}

// TokenByName returns nil if there is no such token.
func (e *Engine) TokenByName(name string) *Token {
	e.tokens.mu.RLock()
	defer e.tokens.mu.RUnlock()
	return e.tokens.byName[name]
}

// TokenByHash returns nil if there is no such token.
func (e *Engine) TokenByHash(hash auth.Hash) *Token {
	e.tokens.mu.RLock()
	defer e.tokens.mu.RUnlock()
	return e.tokens.byHash[hash]
}

// Tokens returns every token, by name.
func (e *Engine) Tokens() (all []auth.Token) {
	e.tokens.mu.RLock()
	defer e.tokens.mu.RUnlock()
	for _, t := range e.tokens.byName {
		all = append(all, t.Token)
	}
	slices.SortFunc(all, func(a, b auth.Token) int { return strings.Compare(a.Name, b.Name) })
	return all
}
