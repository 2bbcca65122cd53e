package connector_test

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/grainmill/grainmill/internal/pki"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/server"
)

// authority writes ca, node and user, each as NAME.pem and NAME.p12, and returns their directory.
func authority(t *testing.T) string {
	dir, ca := t.TempDir(), testbed.Must(pki.NewCA("ca", time.Hour))
	write := func(name string, content []byte) { check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600)) }
	write("ca.pem", ca.Cert)
	write("ca.p12", testbed.Must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{testbed.Must(tls.X509KeyPair(ca.Cert, ca.Key)).Leaf}, "trusty")))
	for name, pair := range map[string]pki.Pair{
		"node": testbed.Must(ca.IssueNode("node", []string{"127.0.0.1"}, time.Hour)), "user": testbed.Must(ca.IssueClient("user", time.Hour)),
	} {
		cert := testbed.Must(tls.X509KeyPair(pair.Cert, pair.Key))
		write(name+".pem", append(pair.Cert, pair.Key...))
		write(name+".p12", testbed.Must(pkcs12.Modern.Encode(cert.PrivateKey, cert.Leaf, nil, "keyed")))
	}
	return dir + "/"
}

func TestSinksOverTLS(t *testing.T) {
	t.Parallel()
	ours, theirs := authority(t), authority(t)
	endpoint := func(mutual bool) *peer {
		config := testbed.Must(pki.Files{Cert: ours + "node.pem", Key: ours + "node.pem", CA: ours + "ca.pem"}.Server())
		if mutual {
			config.ClientAuth = tls.RequireAndVerifyClientCert
		}
		return (&peer{options: []grpc.ServerOption{grpc.Creds(credentials.NewTLS(config))}}).start(t)
	}
	const app = "@sink(type='grpc', publisher.url='grpc://%s/EventService/consume', %s) define stream S (a int);"
	pem := func(dir string) string { return "enable.ssl='true', truststore.file='" + dir + "ca.pem'" }
	p12 := func(dir string) string {
		return "mutual.auth.enabled='true', tls.store.type='PKCS12', truststore.file='" + ours + "ca.p12', truststore.password='trusty', " +
			"truststore.algorithm='SunX509', keystore.algorithm='SunX509', keystore.password='keyed', keystore.file='" + dir + "user.p12'"
	}
	for _, c := range []struct {
		mutual      bool
		wrong, good string
	}{
		{false, pem(theirs), pem(ours)},
		{false, "enable.ssl='true'", pem(ours)},
		{false, "enable.ssl='false'", pem(ours)},
		{true, pem(ours), pem(ours) + ", keystore.file='" + ours + "user.pem'"},
		{true, p12(theirs), p12(ours)},
	} {
		p := endpoint(c.mutual)
		b := run(t, app, p.addr, c.wrong)
		b.append("S", `{"a":1}`)
		if contains(t, b.blocked(), "Unavailable"); len(p.all()) > 0 {
			t.Errorf("an event arrived with %s", c.wrong)
		}
		check(t, b.deploy(app, p.addr, c.good))
		b.drain()
		equal(t, p.messages("payload"), `{"event":{"a":1}}`)
	}

	b, jks := start(t, server.Config{}), testbed.WriteFile(t, "old.store", "\xfe\xed\xfe\xed\x00\x00\x00\x02")
	contains(t, b.deploy(app, "127.0.0.1:1", "truststore.file='"+jks+"'"), "keytool -importkeystore -srckeystore "+jks)
	err := b.deploy(app, "127.0.0.1:1", strings.Replace(p12(ours), "keyed", "guessed", 1))
	if contains(t, err, "user.p12", "password incorrect"); strings.Contains(err.Error(), "guessed") {
		t.Error(err)
	}
}

func TestSourcesOverTLS(t *testing.T) {
	t.Parallel()
	ours, theirs, rpc, web := authority(t), authority(t), testbed.FreeAddr(t), testbed.FreeAddr(t)
	b := start(t, server.Config{RequireAuth: true})
	check(t, b.deploy(`
		@source(type='grpc', receiver.url='grpc://%s/EventService/consume', enable.ssl='true', mutual.auth.enabled='true',
			keystore.file='%snode.p12', keystore.password='keyed', truststore.file='%[2]sca.p12', truststore.password='trusty')
		@source(type='http', receiver.url='https://%s/in', keystore.file='%[2]snode.pem', mutual.auth.enabled='true', truststore.file='%[2]sca.pem')
		define stream In (a int);
		@sink(type='http', publisher.url='https://%[3]s/in', https.truststore.file='%[2]sca.pem', https.keystore.file='%[2]suser.pem')
		define stream Out (a int);`, rpc, ours, web))
	as := func(cert string) *tls.Config {
		return testbed.Must(pki.Files{Cert: cert, Key: cert, CA: ours + "ca.pem"}.Client())
	}
	secure := func(cert string) caller {
		return dial(t, rpc, grpc.WithTransportCredentials(credentials.NewTLS(as(cert))))
	}
	check(t, secure(ours+"user.pem").fail(consume, event(`{"a":1}`)))
	hasCode(t, dial(t, rpc).fail(consume, event(`{"a":0}`)), codes.Unavailable)
	for _, cert := range []string{"", theirs + "user.pem"} {
		hasCode(t, secure(cert).fail(consume, event(`{"a":0}`)), codes.Unavailable)
		stranger := &http.Client{Transport: &http.Transport{TLSClientConfig: as(cert)}}
		if response, err := stranger.Post("https://"+web+"/in", "", strings.NewReader(`{"a":0}`)); err == nil {
			response.Body.Close()
			t.Errorf("the certificate %q got %s", cert, response.Status)
		}
	}
	b.append("Out", `{"a":2}`)
	b.drain()
	equal(t, b.read("In"), `{"a":1}`, `{"a":2}`)
}
