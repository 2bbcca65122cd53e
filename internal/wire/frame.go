package wire

import (
	"encoding/binary"
	"io"
)

// LinkVersion changes whenever a server and a plugin built before the change could misread each other.
const LinkVersion = 1

// A plugin finds its link at the file descriptor LinkFD, if LinkEnv is set. That holds the lowest level to log.
const (
	LinkEnv = "GRAINMILL_PLUGIN_LINK"
	LinkFD  = 3
)

// FrameType says what a frame between a dispatcher and a runner carries.
type FrameType uint8

// The frames. All but the first four belong to a session: one tenure of one dispatcher.
const (
	FrameSetup   FrameType = iota // to a plugin: the app, as JSON
	FrameOffer                    // from a plugin: an Offer, as JSON
	FramePing                     // from a plugin: it is alive
	FrameLog                      // from a plugin: a log record, as JSON
	FrameJobs                     // to a runner: the clock, then jobs
	FrameResults                  // from a runner: the slow actions, then results
	FrameReads                    // from a runner: a request number, then reads
	FramePages                    // to a runner: that number, then a page for each read
	FrameEnd                      // to a runner: forget the session
)

// Offer is a plugin's answer to the app that it was given.
type Offer struct {
	LinkVersion int      `json:"link_version"`
	Actions     []uint32 `json:"actions"`
	Error       string   `json:"error,omitempty"`
}

const (
	sizeBytes = 4
	// maxFrame is far above the effects of a few turns. It keeps stray bytes from being taken for a size.
	maxFrame = 512 << 20
)

// NewFrame starts a frame, with room for a body of about the given size.
func NewFrame(t FrameType, session uint64, size int) []byte {
	return AppendUint(append(buffer(sizeBytes, 16+size), byte(t)), session)
}

// OpenFrame returns a frame's type, its session and a reader of its body.
func OpenFrame(frame []byte) (FrameType, uint64, Reader) {
	r := NewReader(View(frame[sizeBytes:]))
	t, session := FrameType(r.Byte()), r.Uint()
	return t, session, r
}

// WriteFrame writes a frame in one call, and recycles it.
func WriteFrame(w io.Writer, frame []byte) error {
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-sizeBytes))
	_, err := w.Write(frame)
	Recycle(frame)
	return err
}

// ReadFrame reads a frame into memory of its own, which strings may then share.
func ReadFrame(r io.Reader) ([]byte, error) {
	var size [sizeBytes]byte
	if _, err := io.ReadFull(r, size[:]); err != nil {
		return nil, err
	}
	n := binary.LittleEndian.Uint32(size[:])
	if n > maxFrame {
		return nil, ErrMalformed
	}
	frame := buffer(sizeBytes+int(n), sizeBytes+int(n))
	_, err := io.ReadFull(r, frame[sizeBytes:])
	return frame, err
}

// Read asks for a grain's cells from From up to To. The page that answers it is a series of names and
// values, each behind a true, then a false and the name up to which the page is complete.
type Read struct {
	Table     uint32
	Key       string
	From, To  string
	Committed bool // leave out what the open epoch wrote
}

// AppendRead appends q.
func AppendRead(b []byte, q Read) []byte {
	b = AppendString(AppendUint(b, uint64(q.Table)), q.Key)
	return AppendBool(AppendString(AppendString(b, q.From), q.To), q.Committed)
}

// Read reads what AppendRead wrote.
func (r *Reader) Read() Read {
	return Read{Table: r.Uint32(), Key: r.Text(), From: r.Text(), To: r.Text(), Committed: r.Bool()}
}
