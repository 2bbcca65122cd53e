package appfile

import (
	"path/filepath"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/connector/mapper"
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
	paths := []node{n}
	if !n.isScalar() {
		paths = n.list()
	}
	for _, item := range paths {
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

// compileLater checks a connector against the whole app, unless other mistakes would make its errors mislead.
func (l *loader) compileLater(m *mapping, label string, compile func(*protoregistry.Files) error) {
	l.connectors = append(l.connectors, func() {
		if err := compile(l.files); err != nil {
			m.fail("%s: %s", label, strings.ReplaceAll(err.Error(), "\n", "; "))
		}
	})
}

// secretText is text that may hold ${NAME}.
func (n node) secretText() string {
	if n.text() == "" {
		return ""
	}
	return n.textWithSecrets()
}

// bytes is size where a bare number is bytes.
func (n node) bytes(otherwise, most int) int {
	size, err := strconv.ParseUint(n.text(), 10, 63)
	switch {
	case !n.exists():
		return otherwise
	case err != nil || size == 0:
		size = n.size()
	}
	if size > uint64(most) {
		n.fail("%s is over the limit of %d bytes; lower it", n.key, most)
	}
	return int(size)
}

// texts reads a map of names to texts.
func (n node) texts(read func(node) string) map[string]string {
	if !n.exists() {
		return nil
	}
	texts := map[string]string{}
	for _, entry := range n.mapping("names and their values").entries {
		if !entry.exists() {
			entry.fail("%s has no value; write one after the colon", entry.key)
		}
		texts[entry.key] = read(entry)
	}
	return texts
}

// looksLikeTemplate reports whether YAML has read an unquoted {{field}} as a map within a map.
func (n node) looksLikeTemplate() bool {
	if n.isMapping() && len(n.yaml.Content) > 0 && n.yaml.Content[0].Value == "" {
		n.fail("%s begins with {{, which YAML reads as a map; put it in quotes", n.key)
		return true
	}
	return false
}

// readMap reads a mapping, or just its type. Reading and writing have different keys.
func readMap(n node, writes bool) (mapped app.Mapping) {
	formats := []string{string(app.JSON), string(app.Text), string(app.XML), string(app.Protobuf)}
	if !n.exists() || n.isScalar() {
		return app.Mapping{Format: app.Format(n.oneOf(formats...))}
	}
	m := n.mapping("a map")
	defer m.done()
	mapped.Format, mapped.Enclosing = app.Format(m.get("type").oneOf(formats...)), m.get("enclosing_element").text()
	if !writes {
		mapped.Attributes, mapped.AllowMissing = m.get("attributes").texts(node.text), !m.get("fail_on_missing_attribute").flag(true)
		return mapped
	}
	envelope := m.get("envelope")
	mapped.Bare = !envelope.flag(true)
	switch payload := m.get("payload"); {
	case !payload.exists() || payload.looksLikeTemplate():
	case envelope.exists():
		envelope.fail("a payload replaces the envelope; remove envelope")
	case payload.isMapping():
		mapped.Fields = payload.texts(func(n node) string {
			if field, ok := mapper.SoleField(n.text()); ok {
				return field
			}
			return n.text()
		})
	default:
		mapped.Template = payload.text()
		_, _ = app.ResolveText(mapped.Template, func(name string) (string, bool) {
			payload.fail("${%s} is not resolved in a payload; put the secret in a header or in the url", name)
			return "", true
		})
	}
	return mapped
}

// readTLS reads `tls: true`, or the files. A source has to have a certificate.
func readTLS(n node, listens bool) *app.TLS {
	if !n.exists() || n.isScalar() && !n.flag(false) {
		return nil
	}
	if n.isScalar() {
		if listens {
			n.fail("a source's tls needs a certificate; write `tls: {cert_file: FILE, key_file: FILE}`")
		}
		return &app.TLS{}
	}
	m := n.mapping("TLS settings")
	defer m.done()
	t := &app.TLS{
		CAFile: m.get("ca_file").secretText(), CAPassword: m.get("ca_password").secretText(),
		CertFile: m.get("cert_file").secretText(), KeyFile: m.get("key_file").secretText(), Password: m.get("password").secretText(),
	}
	if listens || t.KeyFile != "" || t.Password != "" {
		m.require("cert_file")
	}
	if t.CAPassword != "" {
		m.require("ca_file")
	}
	if !listens {
		t.ServerName = m.get("server_name").secretText()
	}
	return t
}
