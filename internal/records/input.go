package records

import (
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/grainmill/grainmill/internal/limit"
)

const (
	firstChunk = 4 << 10 // most HTTP bodies are small
	fullChunk  = 128 << 10
	// maxAhead bounds how far a decoder may look. The margin lets it see what follows the largest record.
	maxAhead = limit.Value + 64<<10
)

var errTooFar = errors.New("looked past maxAhead")

// input is a window on a stream, in which decoders look ahead by index and then advance.
//
// Bytes that were passed are never overwritten, so records point into them without a copy. It reads
// only when asked for a byte that it lacks, so a record from a slow pipe is not held back.
type input struct {
	source  io.Reader
	buf     []byte // read, and not yet passed
	chunk   int
	line    int   // of buf[0]
	afterCR bool  // the last byte passed was \r
	pending error // what source returned with the last bytes of buf
	stop    error // why has returned false
}

func newInput(r io.Reader) *input {
	return &input{source: transform.NewReader(r, unicode.BOMOverride(transform.Nop)), chunk: firstChunk, line: 1}
}

// has reports whether buf[i] exists, after reading more if need be.
func (in *input) has(i int) bool { return i < len(in.buf) || in.fill(i) }

func (in *input) fill(i int) bool {
	for i >= len(in.buf) {
		switch {
		case in.pending != nil:
			in.stop = in.pending
			return false
		case i >= maxAhead:
			in.stop = errTooFar
			return false
		case len(in.buf) == cap(in.buf):
			in.buf = append(make([]byte, 0, min(max(in.chunk, 2*len(in.buf)), maxAhead)), in.buf...)
			in.chunk = min(2*in.chunk, fullChunk)
		}
		var n int
		n, in.pending = in.source.Read(in.buf[len(in.buf):cap(in.buf)])
		in.buf = in.buf[:len(in.buf)+n]
	}
	return true
}

// broken reports whether has returned false before the true end of the file.
func (in *input) broken() bool { return in.stop != nil && !errors.Is(in.stop, io.EOF) }

// forgiveTooFar undoes the failure of a look ahead that proved needless.
func (in *input) forgiveTooFar() {
	if errors.Is(in.stop, errTooFar) {
		in.stop = nil
	}
}

func (in *input) failure() error {
	if errors.Is(in.stop, errTooFar) {
		return errorAt(in.line, "the record is over the limit of %d bytes, or has a quote or bracket that is never closed", limit.Value)
	}
	return fmt.Errorf("line %d: read failed: %w", in.line, in.stop)
}

// advance passes n bytes. A line ends at \n, \r\n or a lone \r.
func (in *input) advance(n int) {
	for _, c := range in.buf[:n] {
		if c == '\r' || c == '\n' && !in.afterCR {
			in.line++
		}
		in.afterCR = c == '\r'
	}
	in.buf = in.buf[n:]
}

// advanceInLine passes n bytes, at least one, among which there is no line end.
func (in *input) advanceInLine(n int) { in.buf, in.afterCR = in.buf[n:], false }

// lineAt returns the line of buf[i].
func (in *input) lineAt(i int) int {
	ahead := *in
	ahead.advance(i)
	return ahead.line
}

// skipWhile returns the index of the first byte from i on that does not match, or of the end.
func (in *input) skipWhile(i int, match func(byte) bool) int {
	for in.has(i) && match(in.buf[i]) {
		i++
	}
	return i
}

func (in *input) lineEnd(i int) int {
	return in.skipWhile(i, func(c byte) bool { return !isLineEnd(c) })
}

// skipSpace passes white space, and reports whether anything follows it.
func (in *input) skipSpace() bool {
	for in.has(0) {
		if !isSpace(in.buf[0]) {
			return true
		}
		in.advance(1)
	}
	return false
}

// skipBlankLines is skipSpace that stops at the start of a line, since a tab there may be a separator.
func (in *input) skipBlankLines() bool {
	for i := 0; in.has(i); i++ {
		if c := in.buf[i]; isLineEnd(c) {
			in.advance(i + 1)
			i = -1
		} else if !isSpace(c) {
			return true
		}
	}
	return false
}

func isLineEnd(c byte) bool { return c == '\n' || c == '\r' }
func isSpace(c byte) bool   { return c == ' ' || c == '\t' || isLineEnd(c) }
