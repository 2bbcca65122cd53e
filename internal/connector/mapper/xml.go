package mapper

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

const maxXMLDepth = 100

var xmlName = regexp.MustCompile(`^[\pL_][\pL\pN_.-]*$`)

// element is part of a document, with names stripped of their namespaces.
type element struct {
	name       string
	attributes []xml.Attr
	text       []byte
	children   []*element
}

func parseXML(message string) (*element, error) {
	decoder := xml.NewDecoder(strings.NewReader(message))
	decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil } // it is known to be UTF-8
	open := []*element{{}}
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("invalid XML: %w", err)
		}
		switch parent := open[len(open)-1]; token := token.(type) {
		case xml.StartElement:
			if len(open) > maxXMLDepth {
				return nil, fmt.Errorf("the XML is nested deeper than the limit of %d levels", maxXMLDepth)
			}
			e := &element{name: token.Name.Local}
			e.attributes = slices.DeleteFunc(token.Attr, func(a xml.Attr) bool { return a.Name.Space == "xmlns" || a.Name.Local == "xmlns" })
			parent.children, open = append(parent.children, e), append(open, e)
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.CharData:
			parent.text = append(parent.text, token...)
		}
	}
	if len(open[0].children) != 1 || len(bytes.TrimSpace(open[0].text)) > 0 {
		return nil, errors.New("invalid XML: it must have one root element")
	}
	return open[0].children[0], nil
}

// appendJSON writes a leaf as its text and any other element as an object, in which a name that repeats has an
// array. An attribute is the member @name, or for a leaf the member leaf@name of its parent.
func (e *element) appendJSON(b []byte, top bool) []byte {
	if len(e.children) == 0 && !top {
		if slices.ContainsFunc(e.attributes, func(a xml.Attr) bool { return a.Name.Local == "nil" && a.Value == "true" }) {
			return append(b, "null"...)
		}
		return value.AppendJSON(b, value.Text(wire.View(e.text)))
	}
	b = e.appendAttributes(append(b, '{'), "")
	byName := map[string][]*element{}
	for _, child := range e.children {
		byName[child.name] = append(byName[child.name], child)
	}
	for _, child := range e.children {
		switch same := byName[child.name]; {
		case len(same) == 1:
			if b = child.appendJSON(appendName(b, child.name), false); len(child.children) == 0 {
				b = child.appendAttributes(b, child.name)
			}
		case same[0] == child:
			b = append(appendName(b, child.name), '[')
			for _, item := range same {
				b = append(item.appendJSON(b, false), ',')
			}
			b[len(b)-1] = ']'
		}
	}
	return append(b, '}')
}

func (e *element) appendAttributes(b []byte, prefix string) []byte {
	for _, a := range e.attributes {
		if a.Name.Local != "nil" {
			b = value.AppendJSON(appendName(b, prefix+"@"+a.Name.Local), value.Text(a.Value))
		}
	}
	return b
}

// xmlPath splits an XPath of names, the last of which may be an attribute.
func xmlPath(path string) ([]string, error) {
	steps := strings.Split(strings.TrimLeft(strings.TrimSpace(path), "./"), "/")
	for i, step := range steps {
		name, isAttribute := strings.CutPrefix(step, "@")
		if steps[i] = name[strings.IndexByte(name, ':')+1:]; !xmlName.MatchString(steps[i]) || isAttribute && i < len(steps)-1 {
			return nil, fmt.Errorf("%.80q is not a path of names; write one such as order/price or order/@id", path)
		}
		if isAttribute {
			steps[i] = "@" + steps[i]
		}
	}
	return steps, nil
}

func (d *Decoder) readXML() (err error) {
	var enclosing []string
	if d.spec.Enclosing != "" {
		if enclosing, err = xmlPath(d.spec.Enclosing); err != nil {
			return err
		}
	}
	for i, p := range d.picks {
		if at := strings.LastIndex(p.path, `.\@`); at >= 0 { // the element may be a leaf
			d.picks[i].path = "[" + p.path + "," + p.path[:at] + p.path[at+1:] + "].0"
		}
	}
	d.records = func(message string, emit func(value.Value) error) error {
		root, err := parseXML(message)
		if err != nil {
			return err
		}
		if root.name == "Body" && len(root.children) == 1 && len(root.children[0].children) > 0 { // as Micro Integrator answers
			root = root.children[0]
		}
		events := []*element{root}
		if enclosing != nil {
			var found bool
			if events, found = root.under(nil, enclosing); !found {
				return fmt.Errorf("the message has nothing at %s", d.spec.Enclosing)
			}
		} else if root.name == "events" {
			events = root.children
		}
		for i := 0; i < len(events) && err == nil; i++ {
			err = emit(value.FromValidJSON(wire.View(events[i].appendJSON(nil, true))))
		}
		return err
	}
	return nil
}

// under returns the children of each element whose path ends in these names.
func (e *element) under(above, names []string) (children []*element, found bool) {
	path := append(above, e.name)
	if len(path) >= len(names) && slices.Equal(path[len(path)-len(names):], names) {
		return e.children, true
	}
	for _, child := range e.children {
		more, ok := child.under(path, names)
		children, found = append(children, more...), found || ok
	}
	return children, found
}

func appendEscaped(b []byte, text string) ([]byte, error) {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF }) {
		return nil, errors.New("it holds a control character, which XML cannot; use the json mapper")
	}
	out := bytes.NewBuffer(b)
	err := xml.EscapeText(out, wire.Bytes(text))
	return out.Bytes(), err
}

// encloseXML returns the tags that go before and after an event.
func encloseXML(enclosing string) (before, after string, _ error) {
	if enclosing == "" {
		return "", "", nil
	}
	names, err := xmlPath(strings.NewReplacer("><", "/", "<", "", ">", "").Replace(enclosing)) // Siddhi's sinks take <a><b>
	for _, name := range names {
		if !xmlName.MatchString(name) {
			return "", "", fmt.Errorf("%s is not the name of an element", name)
		}
		before, after = before+"<"+name+">", "</"+name+">"+after
	}
	return before, after, err
}

func xmlEncoder(s Spec) (Encoder, error) {
	before, after, err := encloseXML(s.Enclosing)
	if s.Enclosing == "" && !s.Bare {
		before, after = "<events>", "</events>"
	}
	for _, f := range s.Schema {
		if !xmlName.MatchString(f.Name) {
			return nil, fmt.Errorf("field %q cannot name an XML element; give the map a payload", f.Name)
		}
	}
	return func(e *Event) ([]byte, error) {
		b := append(append(make([]byte, 0, 2*value.Size(e.payload)+64), before...), "<event>"...)
		err := e.each(s.Schema, func(name string, t schema.Type, cell value.Value) (err error) {
			switch {
			case s.Schema == nil && !xmlName.MatchString(name):
				return errors.New("it cannot name an XML element")
			case !cell.Exists():
				b = append(b, "<"+name+` xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:nil="true"/>`...)
				return nil
			}
			b, err = appendEscaped(append(b, "<"+name+">"...), plain(t, cell))
			b = append(b, "</"+name+">"...)
			return err
		})
		return append(append(b, "</event>"...), after...), err
	}, err
}

func (e *element) count(mark string) int {
	n := bytes.Count(e.text, []byte(mark))
	for _, a := range e.attributes {
		n += strings.Count(a.Value, mark)
	}
	for _, child := range e.children {
		n += child.count(mark)
	}
	return n
}

func xmlTemplate(s Spec, t *Template) (Encoder, error) {
	before, after, err := encloseXML(s.Enclosing)
	if err != nil {
		return nil, err
	}
	// A character reference is undone exactly where escaping is: not in a name, a comment or CDATA.
	sample, err := parseXML(before + strings.Join(t.texts, "&#xE000;") + after)
	if err != nil {
		return nil, fmt.Errorf("the payload is not XML once its fields are filled in (%w); mend it, or use the text mapper", err)
	}
	if sample.count("\uE000") != len(t.fields) {
		return nil, errors.New("a field stands where its text cannot be escaped; put each in an element's text or an attribute's value, outside CDATA")
	}
	return func(e *Event) ([]byte, error) {
		b, err := t.fill([]byte(before), e, func(b []byte, i int, cell value.Value) ([]byte, error) {
			return appendEscaped(b, plain(t.fields[i].typ, cell))
		})
		return append(b, after...), err
	}, nil
}
