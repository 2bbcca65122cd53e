package table

import (
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// A page ends after this many cells or bytes.
const (
	pageCells = 256
	pageBytes = 32 << 10
)

// Pager answers a runner's reads.
type Pager struct {
	db    pebble.Reader
	heads *pebble.Iterator // one for all reads, which is quickest when they come in order
	key   []byte
}

// NewPager returns a pager for a run of reads. No changes that it sees may be reset before Close.
func NewPager(db pebble.Reader) *Pager { return &Pager{db: db} }

// Close releases the pager.
func (p *Pager) Close() error {
	if p.heads == nil {
		return nil
	}
	return p.heads.Close()
}

// AppendPage appends the page that answers a read.
func (p *Pager) AppendPage(b []byte, v *View, q wire.Read) ([]byte, error) {
	span := cell.Span{From: q.From, To: q.To}
	if span.From == "" {
		stored, err := p.head(v, q.Key)
		if err != nil {
			return nil, err
		}
		if stored != "" {
			b = wire.AppendValue(wire.AppendString(wire.AppendBool(b, true), ""), value.Text(stored))
		}
		// Most grains have no other cells, and the head says so.
		if head := cell.ParseHead(stored); !head.HasCells() || span == cell.HeadOnly {
			return wire.AppendString(wire.AppendBool(b, false), span.To), nil
		}
		span.From = cell.HeadOnly.To
	}

	var page []*cell.Entry
	size := 0
	p.key = v.AppendKey(p.key[:0], keys.Grains, q.Key)
	err := walkCells(p.db, p.key, span, func(name, stored []byte) bool {
		if len(page) == pageCells || size >= pageBytes {
			span.To = string(name)
			return false
		}
		page = append(page, &cell.Entry{Name: string(name), Value: value.Load(string(stored))})
		size += len(name) + len(stored)
		return true
	})
	if v.Open != nil {
		page = v.Open.overlay(v.Sealed.overlay(page, q.Key, span), q.Key, span)
	}
	for _, e := range page {
		b = wire.AppendValue(wire.AppendString(wire.AppendBool(b, true), e.Name), e.Value)
	}
	return wire.AppendString(wire.AppendBool(b, false), span.To), err
}

// Head returns a grain's head. It is valid until the pager's next use, or the view's next change.
func (p *Pager) Head(v *View, key string) (cell.Head, error) {
	stored, err := p.head(v, key)
	return cell.ParseHead(stored), err
}

func (p *Pager) head(v *View, key string) (_ string, err error) {
	if v.Open != nil {
		for _, c := range [...]*Changes{v.Open, v.Sealed} {
			if stored, ok := c.heads.Get(key); ok {
				return stored, nil
			}
		}
	}
	if v.Roster.lacks(key) {
		return "", nil
	}
	if p.heads == nil {
		bounds := keys.Grains.All()
		bounds.UseL6Filters = true // many of these grains are new
		if p.heads, err = p.db.NewIter(bounds); err != nil {
			return "", fmt.Errorf("read grain: %w", err)
		}
	}
	p.key = v.AppendKey(p.key[:0], keys.Grains, key)
	if !p.heads.SeekPrefixGE(p.key) { // a key is its own prefix, so this is an exact match
		v.Roster.misses.Add(1)
		return "", p.heads.Error()
	}
	stored, err := p.heads.ValueAndErr()
	return wire.View(stored), err
}

// walkCells visits a span of the cells of the grain whose keys start with prefix.
func walkCells(db pebble.Reader, prefix []byte, span cell.Span, visit func(name, stored []byte) bool) error {
	if span.From >= span.To {
		return nil
	}
	n := len(prefix)
	bounds := &pebble.IterOptions{LowerBound: append(prefix[:n:n], span.From...), UpperBound: append(prefix[:n:n], span.To...)}
	return keys.Walk(db, bounds, func(key, stored []byte) bool { return visit(key[n:], stored) })
}
