package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/table"
)

type scanPart struct {
	Table table.Table
	Range Range
	Limit int
	Bytes int
}

// Scan returns a page of a table's grains.
func (e *Engine) Scan(ctx context.Context, appName, tableName string, r Range, limit int) (EntryPage, error) {
	return withApp(ctx, e, appName, func(a *app.App) (EntryPage, error) {
		spec, err := a.Table(tableName)
		if err != nil {
			return EntryPage{}, err
		}
		if err := checkRange(spec, r); err != nil {
			return EntryPage{}, err
		}
		room, shards := newPageRoom(limit), int(e.shards())
		// Keys are spread evenly, so a little more than its share from each shard nearly always fills the page.
		share := func(whole, spare int) int { return min(whole, whole/shards*5/4+spare) }
		pages, err := e.ops.scan.onAll(ctx, e, a, scanPart{table.Of(spec), r, share(room.items, 32), share(room.bytes, 64<<10)})
		if err != nil || shards == 1 {
			return pages[0], err
		}
		return mergePages(table.Of(spec), pages, limit), nil
	})
}

func checkRange(spec *app.Table, r Range) error {
	if spec.KeyType != app.KeyLong {
		return nil
	}
	if r.Prefix != "" {
		return fault.Invalid.Errorf("table %s has long keys, which have no prefix: give a range", spec.Name)
	}
	for _, bound := range []string{r.From, r.To} {
		if _, err := spec.KeyType.Canonical(bound); bound != "" && err != nil {
			return fault.Invalid.Errorf("%w", err)
		}
	}
	return nil
}

// mergePages ends where the first of the pages does, as its shard may have the next key.
func mergePages(t table.Table, pages []EntryPage, limit int) (merged EntryPage) {
	inOrder := strings.Compare
	if t.KeyType == app.KeyLong {
		inOrder = func(a, b string) int { return cmp.Compare(table.RankLong(a), table.RankLong(b)) }
	}
	var all []Entry
	for _, page := range pages {
		if all = append(all, page.Entries...); page.Next != "" && (merged.Next == "" || inOrder(page.Next, merged.Next) < 0) {
			merged.Next = page.Next
		}
	}
	slices.SortFunc(all, func(a, b Entry) int { return inOrder(a.Key, b.Key) })
	end, add := merged.Next, merged.filler(newPageRoom(limit))
	for _, entry := range all {
		if end != "" && inOrder(entry.Key, end) >= 0 || !add(entry.Key, entry.Value) {
			break
		}
	}
	return merged
}

func (l *leader) scan(ctx context.Context, _ target, q scanPart) (page EntryPage, _ error) {
	if err := l.confirm(ctx); err != nil {
		return page, err
	}
	add := page.filler(pageRoom{q.Limit, q.Bytes})
	err := q.Table.Scan(l.DB(), q.Range, func(key string, head *cell.Head) bool { return !head.Exists() || add(key, head.Value) })
	return page, err
}
