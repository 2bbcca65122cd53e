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

// Pager answers a runner's reads: what Pebble holds, under the deltas that it does not hold yet.
type Pager struct {
	db    pebble.Reader
	heads *pebble.Iterator // one for all reads, which is quickest when they come in order
	key   []byte
}

// NewPager returns a pager for a run of reads. No delta that it is given may be dropped before Close.
func NewPager(db pebble.Reader) *Pager { return &Pager{db: db} }

// Close releases the pager.
func (p *Pager) Close() error {
	if p.heads == nil {
		return nil
	}
	return p.heads.Close()
}

// AppendPage appends the page that answers a read. The deltas are the grain's, oldest first.
func (p *Pager) AppendPage(b []byte, t Table, q wire.Read, deltas ...*Delta) ([]byte, error) {
	p.key = t.AppendKey(p.key[:0], keys.Grains, q.Key)
	span := cell.Span{From: q.From, To: q.To}
	if span.From == "" {
		stored, err := p.head(deltas)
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
	err := walkCells(p.db, p.key, span, func(name, stored []byte) bool {
		if len(page) == pageCells || size >= pageBytes {
			span.To = string(name)
			return false
		}
		page = append(page, &cell.Entry{Name: string(name), Value: value.Load(string(stored))})
		size += len(name) + len(stored)
		return true
	})
	for _, d := range deltas {
		page = d.overlay(page, span)
	}
	for _, e := range page {
		b = wire.AppendValue(wire.AppendString(wire.AppendBool(b, true), e.Name), e.Value)
	}
	return wire.AppendString(wire.AppendBool(b, false), span.To), err
}

// Head returns a grain's head under its deltas. It is valid until the pager's next use.
func (p *Pager) Head(t Table, key string, deltas ...*Delta) (cell.Head, error) {
	p.key = t.AppendKey(p.key[:0], keys.Grains, key)
	stored, err := p.head(deltas)
	return cell.ParseHead(stored), err
}

func (p *Pager) head(deltas []*Delta) (_ string, err error) {
	for i := len(deltas) - 1; i >= 0; i-- {
		if deltas[i].hasHead {
			return wire.View(deltas[i].head), nil
		}
	}
	if p.heads == nil {
		bounds := keys.Grains.All()
		bounds.UseL6Filters = true // many of these grains are new
		if p.heads, err = p.db.NewIter(bounds); err != nil {
			return "", fmt.Errorf("read grain: %w", err)
		}
	}
	if !p.heads.SeekPrefixGE(p.key) { // a key is its own prefix, so this is an exact match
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
