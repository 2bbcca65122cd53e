package appfile

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/siddhiapp"
	"github.com/grainmill/grainmill/internal/siddhiql"
)

func isSiddhi(name string) bool { return strings.EqualFold(filepath.Ext(name), ".siddhi") }

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// translate returns the YAML that a .siddhi file stands for, or nil after reporting why there is none.
func (l *loader) translate(name string) *yaml.Node {
	root, err := siddhiapp.Translate(lineEnds.Replace(l.text), strings.TrimSuffix(filepath.Base(name), filepath.Ext(name)))
	if cause, ok := errors.AsType[*siddhiql.Error](err); ok {
		l.problems.addAt(cause.Line, cause.Column, cause.Message)
	} else if err != nil {
		l.problems.add(1, "%v", err)
	} else {
		return root
	}
	return nil
}

// Import checks a .siddhi file and returns the equal app.yaml.
func Import(path string) ([]byte, error) {
	file, source, err := Read(path)
	if err != nil {
		return nil, err
	}
	if !isSiddhi(file) {
		return nil, fault.Invalid.Errorf("%s is not a .siddhi file", file)
	}
	l, root := load(file, source, protosBeside(file))
	if err := l.problems.err(file); err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(root), encoder.Close()); err != nil {
		return nil, fmt.Errorf("write YAML: %w", err)
	}
	return out.Bytes(), nil
}
