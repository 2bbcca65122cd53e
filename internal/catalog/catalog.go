// Package catalog is what a cluster knows of itself: its members, where the shards are, its apps and its
// tokens. It is the state machine of a Raft group that every node belongs to, so each has a copy in memory.
package catalog

import (
	"slices"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/shard"
)

// State is one revision of the catalogue. It is stored as JSON, so the field tags are part of the data
// format. A published State never changes.
type State struct {
	Revision uint64   `json:"revision"` // 0 until the cluster has been founded
	Changes  []string `json:"changes"`  // name the last revisions, so that a proposer can tell if its own was one

	Shards         []Placement `json:"shards"`
	Members        []Member    `json:"members"`
	RosterRevision uint64      `json:"roster_revision"` // the last that changed Members

	Apps   []Entry `json:"apps,omitempty"` // by name
	LastID uint32  `json:"last_id"`
	Tokens []Token `json:"tokens,omitempty"`
}

// Member is a node of the cluster.
type Member struct {
	peer.Member
	GRPC    string `json:"grpc,omitempty"`
	HTTP    string `json:"http,omitempty"`
	Leaving bool   `json:"leaving,omitempty"` // its shards are being moved to others
}

// Placement is where a shard is to be. Its leader makes it so.
type Placement struct {
	Replicas []shard.NodeID `json:"replicas"`
	Leader   shard.NodeID   `json:"leader"`
}

// Entry is the current version of an app.
type Entry struct {
	App      *app.App `json:"app"`
	Stamp    string   `json:"stamp"`            // names the deploy; a version number is used again if a deploy is refused
	Paused   bool     `json:"paused,omitempty"` // while a deploy checks what the app holds
	Revision uint64   `json:"revision"`         // the last that changed this entry
}

// Token is a token with the hash of its secret.
type Token struct {
	auth.Token
	Hash auth.Hash `json:"hash"`
}

// Next returns a copy to be changed and proposed. What its slices' elements point to is still shared.
func (s *State) Next(change string) *State {
	const remembered = 64
	next := *s
	next.Revision++
	next.Changes = append(slices.Clone(s.Changes[max(0, len(s.Changes)-remembered):]), change)
	next.Shards, next.Members, next.Apps, next.Tokens = slices.Clone(s.Shards), slices.Clone(s.Members), slices.Clone(s.Apps), slices.Clone(s.Tokens)
	return &next
}

// App returns nil if there is no app of that name.
func (s *State) App(name string) *Entry {
	return find(s.Apps, func(e *Entry) bool { return e.App.Name == name })
}

// AppByID returns nil if there is no app with that id.
func (s *State) AppByID(id uint32) *Entry {
	return find(s.Apps, func(e *Entry) bool { return e.App.ID == id })
}

// Member returns nil if the node is no member.
func (s *State) Member(id shard.NodeID) *Member {
	return find(s.Members, func(m *Member) bool { return m.ID == id })
}

func find[T any](items []T, wanted func(*T) bool) *T {
	for i := range items {
		if wanted(&items[i]) {
			return &items[i]
		}
	}
	return nil
}

// Roster returns the members as the peer port knows them.
func (s *State) Roster() peer.Roster {
	r := peer.Roster{Revision: s.RosterRevision}
	for _, m := range s.Members {
		r.Members = append(r.Members, m.Member)
	}
	return r
}
