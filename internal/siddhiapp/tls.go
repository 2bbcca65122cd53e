package siddhiapp

import (
	"cmp"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/grainmill/grainmill/internal/pki"
)

// tls translates the options of key stores, whose names in an http sink begin with a prefix.
func (c *connector) tls(prefix string) {
	enable, on, off := c.flag("enable.ssl")
	mutual, both, oneWay := c.flag("mutual.auth.enabled")
	keys, trust, files := c.take(prefix+"keystore.file"), c.take(prefix+"truststore.file"), mapping(c.Pos)
	put(files, "cert_file", keys)
	c.copy(files, prefix+"keystore.password", "password")
	put(files, "ca_file", trust)
	c.copy(files, prefix+"truststore.password", "ca_password")
	for _, key := range []string{"keystore.algorithm", "truststore.algorithm"} {
		c.only(key, "certificates are X.509, and are checked as PKIX does", "SunX509", "NewSunX509", "PKIX", "SunPKIX", "X509", "X.509")
	}
	switch kind := c.take("tls.store.type"); strings.ToUpper(kind.Value) {
	case "", "PEM", "PKCS12", "PKCS#12", "P12": // a file says itself which of the two it is
	case "JKS", "JCEKS":
		c.t.fail(kind.Pos, "only Java reads a JKS key store; %s, with tls.store.type='PKCS12'", pki.ConvertJKS(cmp.Or(keys.Value, trust.Value, "FILE")))
	default:
		c.t.fail(kind.Pos, "tls.store.type cannot be %.80q; write PKCS12 or PEM", kind.Value)
	}
	// The second store is the one that makes it mutual.
	second, name := keys, "keystore.file"
	if c.Is("source") {
		second, name = trust, "truststore.file"
	}
	switch secure := on || both || len(files.Content) > 0; {
	case secure && off:
		c.t.fail(enable.Pos, "enable.ssl is false, and other options ask for TLS; remove one or the other")
	case both && second.Key == "":
		c.t.fail(mutual.Pos, "mutual.auth.enabled needs a %s, as there is no default store; add one", name)
	case second.Key != "" && (oneWay || !both && c.Is("source")):
		c.t.fail(second.Pos, "%s is for mutual TLS; write mutual.auth.enabled='true', or remove it", name)
	case len(files.Content) > 0:
		set(c.node, "tls", files)
	case secure:
		set(c.node, "tls", &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!bool", Value: "true", Line: enable.Line, Column: enable.Column})
	}
}
