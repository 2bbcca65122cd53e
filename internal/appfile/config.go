package appfile

import (
	"encoding/json"
	"math/big"
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/grainmill/grainmill/internal/value"
)

// decimal splits a YAML number into its sign, whole part, fraction and exponent.
var decimal = regexp.MustCompile(`^(?:\+|(-))?(\d*)(?:\.(\d*))?([eE][-+]?\d+)?$`)

// config reads any YAML as JSON, with its keys in order and its numbers digit for digit.
func (n node) config() json.RawMessage {
	if !n.exists() {
		return nil
	}
	return n.appendJSON(nil)
}

func (n node) appendJSON(b []byte) []byte {
	switch n.yaml.Kind {
	case yaml.MappingNode:
		b = append(b, '{')
		for i, entry := range n.entries() {
			b = value.AppendJSON(appendComma(b, i), value.Text(entry.key))
			b = entry.appendJSON(append(b, ':'))
		}
		return append(b, '}')
	case yaml.SequenceNode:
		b = append(b, '[')
		for i, item := range n.yaml.Content {
			b = n.l.node(item, n.key, item.Line).appendJSON(appendComma(b, i))
		}
		return append(b, ']')
	}
	switch tag := n.yaml.ShortTag(); tag {
	case "!!null":
		return append(b, "null"...)
	case "!!bool":
		if n.flag(false) {
			return append(b, "true"...)
		}
		return append(b, "false"...)
	case "!!int", "!!float":
		return append(b, n.number()...)
	case "!!str", "!!timestamp":
		return value.AppendJSON(b, value.Text(n.textWithSecrets()))
	default:
		n.fail("the YAML tag %.80s has no meaning here; quote the value, or write ${NAME} for a secret", tag)
		return b
	}
}

func appendComma(b []byte, index int) []byte {
	if index == 0 {
		return b
	}
	return append(b, ',')
}

// number respells a YAML number as JSON, without passing it through a float.
func (n node) number() string {
	text := strings.ReplaceAll(n.yaml.Value, "_", "")
	parts := decimal.FindStringSubmatch(text)
	if parts == nil || parts[2]+parts[3] == "" {
		if whole, ok := new(big.Int).SetString(text, 0); ok { // 0x, 0o or 0b
			return whole.String()
		}
		n.fail("%.80q is not a number that JSON can hold; quote it to keep it as text", n.yaml.Value)
		return ""
	}
	sign, whole, fraction, exponent := parts[1], parts[2], parts[3], parts[4]
	switch {
	case len(whole) > 1 && whole[0] == '0':
		n.fail("%.80s could be text, decimal or octal; quote it, drop the leading zero, or begin it with 0o", n.yaml.Value)
	case whole == "":
		whole = "0"
	}
	if fraction != "" {
		return sign + whole + "." + fraction + exponent
	}
	if strings.Contains(text, ".") {
		return sign + whole + ".0" + exponent
	}
	return sign + whole + exponent
}
