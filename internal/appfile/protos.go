package appfile

import (
	"path/filepath"

	"github.com/grainmill/grainmill/internal/connector/service"
)

// protos gives the descriptors that the paths under an app's protos stand for.
type protos func(paths []string) ([]byte, error)

func protosBeside(file string) protos {
	return func(paths []string) ([]byte, error) {
		descriptors, _, err := service.Compile(filepath.Dir(file), paths)
		return descriptors, err
	}
}

// ProtoInputs returns the files that an app file's protos are compiled from, as far as its mistakes allow.
func ProtoInputs(name string, source []byte) (files []string) {
	load(name, source, func(paths []string) (descriptors []byte, err error) {
		descriptors, files, err = service.Compile(filepath.Dir(name), paths)
		return descriptors, err
	})
	return files
}

func (l *loader) readProtos(n node) {
	for _, item := range n.oneOrMany() {
		if path := item.text(); path != "" {
			l.app.Protos = append(l.app.Protos, path)
		}
	}
	var err error
	if len(l.app.Protos) > 0 {
		l.app.Descriptors, err = l.protos(l.app.Protos)
	}
	if err == nil {
		l.files, err = service.Load(l.app.Descriptors)
	}
	if err != nil {
		n.fail("protos: %v", err)
	}
}
