package wire

import (
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/grainmill/grainmill/internal/value"
)

// ID names a message. It is derived, never drawn, so that a turn that runs again gives its sends the
// ids that they had before.
type ID struct{ Hi, Lo uint64 }

// IDOf derives an id from an app's seed and a name that is unique within the app.
func IDOf(seed uint64, name string) ID {
	var d xxhash.Digest
	d.ResetWithSeed(seed)
	_, _ = d.WriteString(name) // a digest takes any write
	return ID{Hi: d.Sum64(), Lo: xxhash.Sum64String(name)}.Child(seed)
}

// Child derives the id of the nth thing that id gave rise to. For one n it is a permutation, so
// different parents have different children.
func (id ID) Child(n uint64) ID {
	hi := id.Hi ^ mix(id.Lo+(n+1)*0x9e3779b97f4a7c15)
	return ID{Hi: hi, Lo: id.Lo ^ mix(hi)}
}

func mix(x uint64) uint64 {
	x = (x ^ x>>32) * 0xd6e8feb86659fd93
	x = (x ^ x>>32) * 0xd6e8feb86659fd93
	return x ^ x>>32
}

// String returns the id as 32 hex digits.
func (id ID) String() string { return fmt.Sprintf("%016x%016x", id.Hi, id.Lo) }

// AppendID appends id in 16 bytes.
func AppendID(b []byte, id ID) []byte { return AppendFixed(AppendFixed(b, id.Hi), id.Lo) }

// ID reads what AppendID wrote.
func (r *Reader) ID() ID { return ID{Hi: r.Fixed(), Lo: r.Fixed()} }

// Kind says what a message asks of its grain. The numbers are stored on disk.
type Kind uint8

// The kinds of message. Only the first two name an action.
const (
	KindSend   Kind = iota // run the action
	KindEvent              // fire the timers due by At, then run the action
	KindTick               // fire the timers due by At, and apply the table's ttl
	KindAnswer             // the outcome of the grain's own call Ref
	KindSettle             // the outcome for the caller that the grain deferred under Ref
	KindWrite              // a client's write, described by Ref
)

// Outcome says how a call ended. Any but Replied has its error's text as the value.
type Outcome uint8

// The outcomes. The numbers are stored on disk.
const (
	Replied Outcome = iota
	Rejected
	Failed
	TimedOut
)

// Message is what waits in a grain's mailbox. Times are in Unix milliseconds.
type Message struct {
	ID      ID
	At      int64 // the time in the log
	Time    int64 // the time that handlers see
	Payload value.Value
	Key     string // with HasKey: the event's key, which is not the grain's
	Headers Headers
	Caller  Caller
	Ref     string
	Cookie  value.Value
	Action  uint32
	Kind    Kind
	Outcome Outcome
	HasKey  bool
	Expired bool
}

// A message starts with its size (4 bytes), kind, flags, action (4), id (16) and log time (8).
const messageHeader = 34

const (
	messageExpired = 1 << iota
	messageTime
	messageKey
	messageHeaders
	messageCaller
	messageAnswer
)

// AppendMessage appends m. Messages laid end to end make a mailbox.
func AppendMessage(b []byte, m *Message) []byte {
	start := len(b)
	flags := flag(m.Expired, messageExpired) | flag(m.Time != m.At, messageTime) | flag(m.HasKey, messageKey) |
		flag(m.Headers != "", messageHeaders) | flag(m.Caller != "", messageCaller) |
		flag(m.Ref != "" || m.Outcome != Replied || m.Cookie.Exists(), messageAnswer)
	b = append(b, make([]byte, messageHeader)...)
	header := b[start : start+messageHeader]
	header[4], header[5] = byte(m.Kind), flags
	binary.LittleEndian.PutUint32(header[6:], m.Action)
	binary.LittleEndian.PutUint64(header[10:], m.ID.Hi)
	binary.LittleEndian.PutUint64(header[18:], m.ID.Lo)
	binary.LittleEndian.PutUint64(header[26:], uint64(m.At))
	if flags > messageExpired {
		b = appendOptional(b, m, flags)
	}
	b = value.Append(b, m.Payload)
	binary.LittleEndian.PutUint32(b[start:], uint32(len(b)-start))
	return b
}

func appendOptional(b []byte, m *Message, flags byte) []byte {
	if flags&messageTime != 0 {
		b = AppendFixed(b, uint64(m.Time))
	}
	if flags&messageKey != 0 {
		b = AppendString(b, m.Key)
	}
	if flags&messageHeaders != 0 {
		b = AppendString(b, string(m.Headers))
	}
	if flags&messageCaller != 0 {
		b = AppendString(b, string(m.Caller))
	}
	if flags&messageAnswer != 0 {
		b = AppendValue(append(AppendString(b, m.Ref), byte(m.Outcome)), m.Cookie)
	}
	return b
}

// MessageSize returns the length of the first of some messages.
func MessageSize(messages string) int { return int(binary.LittleEndian.Uint32(Bytes(messages))) }

// Message reads one encoded message without decoding it.
func (r *Reader) Message() string {
	if len(r.Rest()) < messageHeader || MessageSize(r.Rest()) < messageHeader {
		r.Fail()
		return ""
	}
	return r.Take(uint64(MessageSize(r.Rest())))
}

// MessageAction returns the action of the first of some messages, or 0 if it names none.
func MessageAction(messages string) uint32 { return binary.LittleEndian.Uint32(Bytes(messages)[6:]) }

// MessagePrefix returns the length of as many whole messages as fit in most bytes, and of at least one.
func MessagePrefix(messages string, most int) int {
	if len(messages) <= most {
		return len(messages)
	}
	n := MessageSize(messages)
	for n < len(messages) && n+MessageSize(messages[n:]) <= most {
		n += MessageSize(messages[n:])
	}
	return n
}

// NextMessage decodes the first of some trusted messages into m, and returns the others.
func NextMessage(messages string, m *Message) (rest string) {
	header := Bytes(messages)[:messageHeader]
	size, flags := MessageSize(messages), header[5]
	*m = Message{}
	m.Kind, m.Expired = Kind(header[4]), flags&messageExpired != 0
	m.Action = binary.LittleEndian.Uint32(header[6:])
	m.ID = ID{Hi: binary.LittleEndian.Uint64(header[10:]), Lo: binary.LittleEndian.Uint64(header[18:])}
	m.At = int64(binary.LittleEndian.Uint64(header[26:]))
	m.Time = m.At
	body := messages[messageHeader:size]
	if flags > messageExpired {
		body = readOptional(body, m, flags)
	}
	m.Payload = value.Load(body)
	return messages[size:]
}

func readOptional(body string, m *Message, flags byte) (payload string) {
	r := NewReader(body)
	if flags&messageTime != 0 {
		m.Time = r.Time()
	}
	if flags&messageKey != 0 {
		m.Key, m.HasKey = r.Text(), true
	}
	if flags&messageHeaders != 0 {
		m.Headers = Headers(r.Text())
	}
	if flags&messageCaller != 0 {
		m.Caller = Caller(r.Text())
	}
	if flags&messageAnswer != 0 {
		m.Ref, m.Outcome, m.Cookie = r.Text(), Outcome(r.Byte()), r.Value()
	}
	return r.Rest()
}

// Caller is an encoded return address: a client's call, or a grain's. It is empty if nobody waits.
type Caller string

const (
	callerClient = 'c'
	callerGrain  = 'g'
)

// ClientCaller is the address of the client's call with this receipt.
func ClientCaller(receipt string) Caller { return Caller(string(callerClient) + receipt) }

// GrainCaller is the address of a grain, with the name under which it waits.
func GrainCaller(table uint32, key, ref string) Caller {
	return Caller(append(AppendString(AppendUint([]byte{callerGrain}, uint64(table)), key), ref...))
}

// Client returns the receipt, if a client is calling.
func (c Caller) Client() (receipt string, ok bool) {
	if c == "" || c[0] != callerClient {
		return "", false
	}
	return string(c[1:]), true
}

// Grain returns what GrainCaller was given, if a grain is calling.
func (c Caller) Grain() (table uint32, key, ref string, ok bool) {
	r := NewReader(string(c))
	ok = r.Byte() == callerGrain
	table, key = r.Uint32(), r.Text()
	return table, key, r.Rest(), ok && r.Err() == nil
}

// WriteOp is what a client's write does to a grain. The numbers are stored on disk.
type WriteOp uint8

// The writes. Storing an absent value removes the value or the entry.
const (
	SetValue WriteOp = iota
	SetEntry
	DeleteGrain
)

// WriteRef makes the Ref of a KindWrite message.
func WriteRef(op WriteOp, mapName, mapKey string) string {
	return View(append(AppendString([]byte{byte(op)}, mapName), mapKey...))
}

// ParseWriteRef undoes WriteRef.
func ParseWriteRef(ref string) (op WriteOp, mapName, mapKey string) {
	r := NewReader(ref)
	op, mapName = WriteOp(r.Byte()), r.Text()
	return op, mapName, r.Rest()
}
