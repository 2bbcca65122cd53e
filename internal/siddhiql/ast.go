// Package siddhiql parses SiddhiQL: one query, one expression, or a whole .siddhi file.
package siddhiql

import (
	"fmt"
	"strings"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
)

// Pos is a place in the text. Lines and columns count from 1, and the offset is in bytes.
type Pos struct{ Offset, Line, Column int }

// Errorf returns an *Error at this place.
func (p Pos) Errorf(format string, args ...any) error {
	return &Error{Pos: p, Message: fmt.Sprintf(format, args...)}
}

// Position returns p, so that every node that embeds a Pos can say where it is.
func (p Pos) Position() Pos { return p }

// Error is a mistake at a place in the text.
type Error struct {
	Pos
	Message string
}

func (e *Error) Error() string {
	return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, e.Message)
}

// File is a .siddhi file.
type File struct {
	Annotations []*Annotation // @App:... and @Plan:..., wherever they stand
	Streams     []*Stream
	Queries     []*Query // in the file's order, those inside partitions included
}

// Annotation is @name(key='value', 'value', @nested(...)).
type Annotation struct {
	Pos
	Name     string // as written, such as "App:name"
	Elements []Element
	Nested   []*Annotation
}

// Is reports whether the annotation has one of these names, in any case.
func (a *Annotation) Is(names ...string) bool {
	for _, name := range names {
		if strings.EqualFold(a.Name, name) {
			return true
		}
	}
	return false
}

// Element is one argument of an annotation. Key is empty if it has none.
type Element struct {
	Pos
	Key, Value string
}

// Stream is "define stream", or "CREATE STREAM|SOURCE|SINK name WITH (...) (...)". The options of a
// CREATE SOURCE or SINK become an annotation named source or sink, with keys such as map.type as written.
type Stream struct {
	Pos
	Annotations []*Annotation
	Name        string
	Schema      schema.Schema
}

// Partition is "partition with (field of stream, ...)".
type Partition struct {
	Pos
	Annotations []*Annotation
	Keys        []PartitionKey
}

// PartitionKey is "field of stream".
type PartitionKey struct{ Field, Stream Name }

// Name is an identifier and where it stands. An inner stream's name starts with #.
type Name struct {
	Pos
	Text string
	End  int // the offset just past it
}

// Emit says which rows a query inserts.
type Emit uint8

// The kinds of rows.
const (
	Current Emit = 1 << iota
	Expired
	All = Current | Expired
)

// Query is a query over one stream.
type Query struct {
	Pos
	Annotations []*Annotation
	Partition   *Partition // nil outside one

	From       Name
	Alias      string
	Filters    []Expr
	Window     *Call // nil if it has none
	PostFilter []Expr
	Select     []Column // nil for *
	GroupBy    []*Field
	Having     Expr
	Emit       Emit
	Into       Name
}

// Column is one item of a select. Name is empty if it has no "as".
type Column struct {
	Expr Expr
	Name string
}

// Expr is a *Constant, *Field, *Call or *Operation. String gives its one spelling.
type Expr interface {
	Position() Pos
	String() string
}

// Constant is a literal. A time such as "1 min 30 sec" is a long, in milliseconds.
type Constant struct {
	Pos
	Type  schema.Type
	Value value.Value
}

// Field names a field, perhaps with its stream before it.
type Field struct {
	Pos
	Stream, Name string
}

// Call is a function or a window with its arguments. Name includes the namespace, as in "unique:length".
type Call struct {
	Pos
	Name string
	Args []Expr
}

// Operation is an operator, in lower case, with its operands. Right is nil for "not", "is null" and a
// leading "-". Pos is that of the operator.
type Operation struct {
	Pos
	Op          string
	Left, Right Expr
}
