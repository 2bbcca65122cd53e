package appfile

import (
	"strings"

	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/connector/mapper"
)

// compileLater checks a connector against the whole app, unless other mistakes would make its errors mislead.
func (l *loader) compileLater(m *mapping, label string, compile func(*protoregistry.Files) error) {
	l.connectors = append(l.connectors, func() {
		if err := compile(l.files); err != nil {
			m.fail("%s: %s", label, strings.ReplaceAll(err.Error(), "\n", "; "))
		}
	})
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
