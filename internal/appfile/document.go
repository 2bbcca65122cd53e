package appfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"

	"github.com/grainmill/grainmill/internal/limit"
)

// Bounds on the document with every alias written out. They let the sections follow aliases freely.
const (
	maxDepth    = 100
	maxExpanded = 4 * limit.AppFile
	nodeCost    = 8 // what a node counts for beside its text
)

// decode sets the file's text, or reports why it cannot.
func (l *loader) decode(source []byte) bool {
	if len(source) > limit.AppFile {
		l.problems.add(1, "the file is over the limit of %d bytes; keep bulk data in a table, with `grainmill load`", limit.AppFile)
		return false
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), source)
	if err != nil {
		l.problems.add(1, "%v; save the file as UTF-8", err)
	}
	l.text = string(text)
	return err == nil
}

// document returns the root of the one YAML document in text, or nil after reporting why there is none.
func (l *loader) document(text []byte) *yaml.Node {
	roots, err := documents(text)
	switch {
	case err != nil:
		cause := yamlPrefix.ReplaceAllString(err.Error(), "")
		l.problems.add(errorLine(text), "invalid YAML: %s; %s", cause, syntaxRemedy(cause, text))
	case len(roots) == 0:
		l.problems.add(1, "the file is empty; begin with `app_name: NAME`")
	case len(roots) > 1:
		l.problems.add(roots[1].Line, "a second YAML document begins here; keep one app in a file, and remove the ---")
	default:
		if budget := maxExpanded; l.expands(roots[0], 0, &budget) {
			return roots[0]
		}
	}
	return nil
}

// documents returns the roots of the documents that are not empty.
func documents(text []byte) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if root := doc.Content[0]; root.ShortTag() != "!!null" {
			roots = append(roots, root)
		}
	}
}

var yamlPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// errorLine finds the line of a syntax error: the first with which the text fails as the whole does.
// yaml.v3 gives no line for some errors, and for others the start of the enclosing block.
func errorLine(text []byte) int {
	text = append([]byte{'\n'}, text...) // yaml.v3 words an error on its first line differently
	_, whole := documents(text)
	var ends []int
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	return max(1, sort.Search(len(ends)-1, func(i int) bool {
		_, err := documents(text[:ends[i]])
		return err != nil && whole != nil && err.Error() == whole.Error()
	}))
}

func syntaxRemedy(cause string, text []byte) string {
	for _, hint := range [][2]string{
		{"UTF-8", "save the file as UTF-8"},
		{"control characters", "save the file as UTF-8 text"},
		{"unknown anchor", "define it above with &NAME, or quote a value that begins with *"},
		{"tab character", "indent with spaces"},
		{"cannot start any token", "indent with spaces, not tabs, and quote a value that begins with @, ` or %"},
		{"end of stream", "close the quote"},
		{"escape", `use single quotes around text that holds a \`},
		{"expected ','", "close the bracket, and quote any ${NAME} inside { } or [ ]"},
		{"expected ':'", "write `key: value`, with a space after the colon"},
	} {
		if strings.Contains(cause, hint[0]) {
			return hint[1]
		}
	}
	if before, _, found := bytes.Cut(text, []byte("\u00a0")); found {
		return fmt.Sprintf("replace the no-break space on line %d with a plain one", 1+bytes.Count(before, []byte("\n")))
	}
	return "line it up with its neighbours, put a space after each key's colon, and quote a value that holds a colon"
}

// expands reports whether n, with its aliases written out, stays within the bounds.
func (l *loader) expands(n *yaml.Node, depth int, budget *int) bool {
	switch *budget -= nodeCost + len(n.Value); {
	case depth > maxDepth:
		l.problems.add(n.Line, "nesting is deeper than %d levels; flatten it, and use no alias inside its own anchor", maxDepth)
		return false
	case *budget < 0:
		l.problems.add(n.Line, "with its aliases written out, the file is over the limit of %d bytes; repeat less", maxExpanded)
		return false
	case n.Kind == yaml.AliasNode:
		return l.expands(n.Alias, depth+1, budget)
	}
	for _, child := range n.Content {
		if !l.expands(child, depth+1, budget) {
			return false
		}
	}
	return true
}
