// Package archive is the layout of a backup file. It imports no storage engine, so clients can verify one.
//
// A file is a line of magic and a format number, and then frames: a header, the parts of every Raft group's
// state, and an end. After each frame's fixed head, and after its body, comes the xxHash64 of all of the file
// so far. So a length is checked before it is believed, and no frame can change, move or go missing unnoticed.
package archive

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/cespare/xxhash/v2"
)

const (
	magic  = "grainmill backup\n"
	format = 1
)

// A frame's head is its kind, a group, a size before compression, and the length of its body.
const (
	frameHeader = 'h'
	framePart   = 'p'
	frameEnd    = 'e'

	headBytes = 1 + 4 + 4 + 4
)

// What can be wrong with a file.
var (
	ErrForeign = errors.New("it is not a Grainmill backup")
	ErrDamaged = errors.New("the backup is damaged")
	ErrCutOff  = errors.New("the backup is cut off")
)

// Header describes a backup. It is stored as JSON.
type Header struct {
	DataFormat int    `json:"data_format"` // of the keys and values
	Time       int64  `json:"time"`        // Unix milliseconds
	Shards     uint32 `json:"shards"`
	Bytes      int64  `json:"bytes"` // the sum of the parts' sizes
}

// Part is some keys and values of a group, as package part packs them. A group's parts are adjacent.
type Part struct {
	Group uint32
	Size  uint32 // before compression
	Data  []byte
}

// Writer writes a file. After an error it writes nothing more.
type Writer struct {
	to  io.Writer
	sum *xxhash.Digest
	err error
}

// NewWriter starts a file.
func NewWriter(to io.Writer, h Header) (*Writer, error) {
	body, err := json.Marshal(h)
	sum := xxhash.New()
	w := &Writer{to: io.MultiWriter(to, sum), sum: sum, err: err}
	w.write(binary.BigEndian.AppendUint32([]byte(magic), format))
	return w, w.frame(frameHeader, Part{Data: body})
}

// Write adds a part.
func (w *Writer) Write(p Part) error { return w.frame(framePart, p) }

// End marks the file as whole.
func (w *Writer) End() error { return w.frame(frameEnd, Part{}) }

func (w *Writer) frame(kind byte, p Part) error {
	head := []byte{kind}
	for _, field := range []uint32{p.Group, p.Size, uint32(len(p.Data))} {
		head = binary.BigEndian.AppendUint32(head, field)
	}
	w.write(head)
	w.write(p.Data)
	return w.err
}

func (w *Writer) write(b []byte) {
	if w.err == nil {
		_, w.err = w.to.Write(b)
	}
	if w.err == nil {
		_, w.err = w.to.Write(w.sum.Sum(nil))
	}
}

// Reader reads a file, and hands out nothing that has not passed its checksum.
type Reader struct {
	Header
	from   io.Reader
	sum    *xxhash.Digest
	offset int64
	done   int64
}

// NewReader reads the header.
func NewReader(from io.Reader) (*Reader, error) {
	r := &Reader{from: from, sum: xxhash.New()}
	start, err := r.read(len(magic) + 4)
	if n := min(len(start), len(magic)); string(start[:n]) != magic[:n] {
		return nil, ErrForeign
	} else if err != nil {
		return nil, err
	}
	if found := binary.BigEndian.Uint32(start[len(magic):]); found != format {
		return nil, fmt.Errorf("the backup has format %d, and this version of Grainmill reads format %d: use a newer one", found, format)
	}
	kind, p, err := r.frame()
	if err != nil {
		return nil, err
	}
	if kind != frameHeader || json.Unmarshal(p.Data, &r.Header) != nil {
		return nil, fmt.Errorf("%w: it has no header", ErrDamaged)
	}
	return r, nil
}

// Next returns the next part, which the caller may keep. It returns io.EOF only at the end of a whole file.
func (r *Reader) Next() (Part, error) {
	kind, p, err := r.frame()
	switch {
	case err != nil:
		return Part{}, err
	case kind == framePart:
		r.done += int64(p.Size)
		return p, nil
	case kind != frameEnd || r.done != r.Bytes:
		return Part{}, fmt.Errorf("%w: it does not hold what its header says", ErrDamaged)
	}
	if _, err := io.ReadFull(r.from, make([]byte, 1)); err != nil {
		return Part{}, err
	}
	return Part{}, fmt.Errorf("%w: it goes on past its end at byte %d", ErrDamaged, r.offset)
}

// Done returns how much of Header.Bytes has been read.
func (r *Reader) Done() int64 { return r.done }

func (r *Reader) frame() (kind byte, p Part, _ error) {
	head, err := r.read(headBytes)
	if err != nil {
		return 0, p, err
	}
	p.Group, p.Size = binary.BigEndian.Uint32(head[1:]), binary.BigEndian.Uint32(head[5:])
	p.Data, err = r.read(int(binary.BigEndian.Uint32(head[9:])))
	return head[0], p, err
}

// read reads n bytes and their checksum. With an error it returns what it got.
func (r *Reader) read(n int) ([]byte, error) {
	buffer := bytes.NewBuffer(make([]byte, 0, min(n, 4<<20)+r.sum.Size()+bytes.MinRead))
	got, err := io.CopyN(buffer, r.from, int64(n+r.sum.Size()))
	b, from := buffer.Bytes(), r.offset
	if r.offset += got; errors.Is(err, io.EOF) {
		return b, fmt.Errorf("%w after %d bytes", ErrCutOff, r.offset)
	} else if err != nil {
		return b, err
	}
	_, _ = r.sum.Write(b[:n]) // a digest takes any write
	if !bytes.Equal(b[n:], r.sum.Sum(nil)) {
		return b, fmt.Errorf("%w between bytes %d and %d", ErrDamaged, from, r.offset)
	}
	_, _ = r.sum.Write(b[n:])
	return b[:n], nil
}
