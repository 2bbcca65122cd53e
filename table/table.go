// Package table keeps grain state in Pebble. It is part of the server's machinery: apps use the packages
// handler and client.
//
// Each cell of a grain is one Pebble key: the table's id, the grain's key and the cell's name. Grain keys
// are encoded so that they sort as users expect and none is a prefix of another.
package table

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/radix"
)

// Table is a table's grains in one shard.
type Table struct {
	ID      uint32
	KeyType app.KeyType
}

// Of returns the stored table of an app's table.
func Of(t *app.Table) Table { return Table{ID: t.ID, KeyType: t.KeyType} }

const (
	escapedNUL = "\x00\xff"
	keyEnd     = "\x00\x01"
)

// AppendKey appends what all Pebble keys of a grain in a space start with. The key must be canonical.
func (t Table) AppendKey(b []byte, space keys.Space, key string) []byte {
	b = space.Append(b, t.ID)
	if t.KeyType == app.KeyLong {
		n, _ := strconv.ParseInt(key, 10, 64)
		return cell.AppendOrdered(b, n)
	}
	return append(appendEscaped(b, key), keyEnd...)
}

func appendEscaped(b []byte, key string) []byte {
	return append(b, strings.ReplaceAll(key, "\x00", escapedNUL)...)
}

// SplitKey undoes AppendKey, and also returns what follows the grain's key.
func (t Table) SplitKey(stored []byte) (key string, rest []byte) {
	stored = stored[keys.PrefixSize:]
	if t.KeyType == app.KeyLong {
		return strconv.FormatInt(cell.Ordered(stored), 10), stored[8:]
	}
	escaped, rest, _ := bytes.Cut(stored, []byte(keyEnd))
	return strings.ReplaceAll(string(escaped), escapedNUL, "\x00"), rest
}

// RankLong returns a number that orders canonical long keys as Pebble does.
func RankLong(key string) uint64 {
	n, _ := strconv.ParseInt(key, 10, 64)
	return radix.RankInt(n)
}
