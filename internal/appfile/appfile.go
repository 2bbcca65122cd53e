// Package appfile reads app.yaml, or a .siddhi file, into an app.App, and reports each mistake with its file, line and remedy.
//
// Each section of the file has a Go file of its own. A section knows a key by asking its mapping for
// it; whatever nobody asks for is reported as unknown. Checks that look across sections go in loader.later.
package appfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoregistry"
	"gopkg.in/yaml.v3"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/query"
)

// Read returns the name and the source of an app file, or of the app.yaml in a directory.
func Read(path string) (file string, source []byte, err error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "app.yaml")
	}
	f, err := os.Open(path)
	if err != nil {
		return "", nil, fault.Invalid.Errorf("%w; give an app.yaml, or a directory that holds one", err)
	}
	defer f.Close()
	// One byte past the limit is enough for Parse to refuse the file.
	source, err = io.ReadAll(io.LimitReader(f, limit.AppFile+1))
	return path, source, err
}

// Parse checks the source of an app file, and opens no other but its protos, which are beside name. The error
// is of class fault.Invalid, and has a line "name:line: cause; remedy" for each mistake.
func Parse(name string, source []byte) (*app.App, error) {
	return parse(name, source, protosBeside(name))
}

// ParseUpload is Parse for a file from another machine, whose protos have been compiled there. It opens nothing.
func ParseUpload(name string, source, descriptors []byte) (*app.App, error) {
	return parse(name, source, func([]string) ([]byte, error) {
		if len(descriptors) == 0 {
			return nil, errors.New("no descriptors came with the app; see that the files are there, and deploy with `grainmill deploy`")
		}
		return descriptors, nil
	})
}

func parse(name string, source []byte, protos protos) (*app.App, error) {
	l, _ := load(name, source, protos)
	if err := l.problems.err(name); err != nil {
		return nil, err
	}
	return l.app, nil
}

func load(name string, source []byte, protos protos) (l *loader, root *yaml.Node) {
	l = &loader{app: &app.App{}, topics: map[string]*app.Topic{}, protos: protos}
	switch {
	case !l.decode(source):
	case isSiddhi(name):
		root = l.translate(name)
	default:
		root = l.document([]byte(l.text))
	}
	if root != nil {
		l.readApp(l.node(root, "the file", root.Line))
	}
	for _, check := range l.checks {
		check()
	}
	if len(l.problems) == 0 {
		for _, check := range l.connectors {
			check()
		}
	}
	return l, root
}

// loader builds one app. After a mistake it goes on with a zero value, to find the other mistakes too.
type loader struct {
	app      *app.App
	topics   map[string]*app.Topic
	problems problems
	checks   []func()

	text        string // of the file
	queries     []*query.Declaration
	brokenQuery bool

	protos     protos
	files      *protoregistry.Files
	connectors []func() // their checks
}

// later runs check once every section has been read.
func (l *loader) later(check func()) { l.checks = append(l.checks, check) }

func (l *loader) readApp(n node) {
	m := n.mapping("an app")
	defer m.done()
	l.app.Name = m.require("app_name").name()
	l.app.Description = m.get("description").text()
	l.app.PackageID = m.get("package_id").text()
	l.readPlugins(m.get("plugins"))
	l.readTopics(m.get("topics"))
	l.readTables(m.get("tables"))
	l.linkQueries()
	l.readProtos(m.get("protos"))
	l.readSources(m.get("sources"))
	l.readSinks(m.get("sinks"))

	m.refuse("jars", "handlers are written in Go; write `plugins: [./plugin]`, naming a Go main package or a binary")
	m.entries = slices.DeleteFunc(m.entries, func(e node) bool {
		return strings.HasPrefix(e.key, "x-") && e.yaml.Anchor != "" // there only to be referred to
	})
}

func (l *loader) readPlugins(n node) {
	seen := names{}
	for _, item := range n.oneOrMany() {
		switch path := item.text(); {
		case path == "":
		case strings.HasSuffix(path, ".jar"):
			item.fail("%q is a Java archive; name a Go main package or a binary, such as ./plugin", path)
		case strings.Contains(path, "${"):
			item.fail("${NAME} is not resolved in a plugin's path; write the path, relative to this file")
		default:
			seen.declare(item, "plugin", filepath.Clean(path))
			l.app.Plugins = append(l.app.Plugins, app.Plugin{Path: path})
		}
	}
}
