package handler

import (
	"iter"

	"github.com/grainmill/grainmill/internal/turn"
)

// Map is one of a grain's ordered maps. It may be far larger than memory. It is valid for its turn.
type Map struct{ m turn.Map }

// Map returns the grain's map of that name, which is empty until something is put in it.
func (g *Grain) Map(name string) Map { return Map{g.turn().Map(name)} }

// Get returns the value of a key, which is absent if there is none.
func (m Map) Get(key string) Value { return m.m.Get(key) }

// Put sets the value of a key. An absent value deletes it.
func (m Map) Put(key string, v Value) { m.m.Put(key, v) }

// Delete removes a key.
func (m Map) Delete(key string) { m.m.Delete(key) }

// Range yields the keys from from up to, and not including, to, in the order of their bytes. An empty
// to means the end. The loop may change the map; keys that it adds may or may not be yielded.
func (m Map) Range(from, to string) iter.Seq2[string, Value] { return m.m.Range(from, to) }

// DeleteRange removes the keys that Range would yield.
func (m Map) DeleteRange(from, to string) { m.m.DeleteRange(from, to) }

// Len returns the number of keys, without reading them.
func (m Map) Len() int { return m.m.Len() }

// List is one of a grain's lists. It grows at the end and is trimmed at the front; index 0 is the oldest
// item that it holds. It may be far larger than memory. It is valid for its turn.
type List struct{ l turn.List }

// List returns the grain's list of that name, which is empty until something is appended to it.
func (g *Grain) List(name string) List { return List{g.turn().List(name)} }

// Append adds an item at the end.
func (l List) Append(v Value) { l.l.Append(v) }

// Get returns the item at an index, which is absent if the index is out of range.
func (l List) Get(index int) Value { return l.l.Get(index) }

// Range yields the items from index from up to, and not including, to. Both are cut to fit the list.
func (l List) Range(from, to int) iter.Seq2[int, Value] { return l.l.Range(from, to) }

// Trim drops the oldest items, so that at most keep are left.
func (l List) Trim(keep int) { l.l.Trim(keep) }

// Len returns the number of items.
func (l List) Len() int { return l.l.Len() }
