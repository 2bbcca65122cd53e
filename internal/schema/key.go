package schema

import (
	"crypto/sha256"
	"encoding/binary"
	"math"

	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

const signBit = 1 << 63

// Rank maps a number to bits that compare as the numbers of its kind do.
func Rank(cell value.Value) uint64 {
	if cell.Kind() == value.KindInt {
		return uint64(cell.Int()) ^ signBit
	}
	if f := cell.Float(); f < 0 {
		return ^math.Float64bits(f)
	}
	return math.Float64bits(cell.Float()) | signBit // -0 ranks as 0
}

// FromRank undoes Rank for a cell of this type.
func (t Type) FromRank(rank uint64) value.Value {
	switch {
	case t.Integer():
		return value.Int(int64(rank ^ signBit))
	case rank&signBit == 0:
		return value.Float(math.Float64frombits(^rank))
	}
	return value.Float(math.Float64frombits(rank ^ signBit))
}

// longestIdentity is the most text that AppendIdentity copies, so that any cell fits in a map's key.
const longestIdentity = 200

// AppendIdentity appends bytes that are equal just when the cells are. None is a prefix of another.
func AppendIdentity(b []byte, cell value.Value) []byte {
	text := value.Raw(cell)
	switch {
	case cell.Kind() == value.KindFloat && cell.Float() == 0:
		cell = value.Float(0)
	case len(text) > longestIdentity:
		sum := sha256.Sum256(wire.Bytes(text))
		cell = value.Bytes(append(sum[:], byte(cell.Kind())))
	}
	return wire.AppendValue(b, cell)
}

// AppendOrder appends bytes that compare as cells of one type do, and that are no prefix of another
// cell's. Text compares by UTF-16 code unit, as it does in Siddhi. cell must not be null.
func AppendOrder(b []byte, cell value.Value) []byte {
	if kind := cell.Kind(); kind == value.KindInt || kind == value.KindFloat {
		return binary.BigEndian.AppendUint64(b, Rank(cell))
	}
	for _, c := range wire.Bytes(value.Raw(cell)) {
		if c == 0xEE || c == 0xEF { // U+E000 to U+FFFF come after the surrogates
			c += 0xF5 - 0xEE
		}
		b = append(b, c+1) // UTF-8 has no 0xFF
	}
	return append(b, 0)
}
