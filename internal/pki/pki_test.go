package pki_test

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/grainmill/grainmill/internal/pki"
	"github.com/grainmill/grainmill/internal/testbed"
)

// handshake returns the name that the client saw, and the error of either side.
func handshake(t *testing.T, server, client *tls.Config) (string, error) {
	port := testbed.Must(tls.Listen("tcp", "127.0.0.1:0", server))
	defer port.Close()
	served := make(chan error)
	go func() {
		conn := testbed.Must(port.Accept())
		defer conn.Close()
		served <- conn.(*tls.Conn).HandshakeContext(t.Context())
	}()
	client = client.Clone()
	client.ServerName = "127.0.0.1"
	raw := testbed.Must(net.Dial("tcp", port.Addr().String()))
	defer raw.Close()
	conn := tls.Client(raw, client)
	if err := errors.Join(conn.Handshake(), <-served); err != nil {
		return "", err
	}
	return conn.ConnectionState().PeerCertificates[0].Subject.CommonName, nil
}

func save(t *testing.T, own, ca pki.Pair) pki.Files {
	dir := t.TempDir()
	f := pki.Files{Cert: filepath.Join(dir, "crt"), Key: filepath.Join(dir, "key"), CA: filepath.Join(dir, "ca")}
	if err := cmp.Or(own.Write(f.Cert, f.Key), os.WriteFile(f.CA, ca.Cert, 0o600)); err != nil {
		t.Fatal(err)
	}
	return f
}

var loopback = []string{"127.0.0.1"}

func TestMutual(t *testing.T) {
	ca, other := testbed.Must(pki.NewCA("ca", time.Hour)), testbed.Must(pki.NewCA("ca", time.Hour))
	node, client := testbed.Must(ca.IssueNode("n", loopback, time.Hour)), testbed.Must(ca.IssueClient("c", time.Hour))
	for name, c := range map[string]struct {
		server, client pki.Pair
		want           string
	}{
		"client":           {node, client, ""},
		"node":             {node, node, ""},
		"foreign client":   {node, testbed.Must(other.IssueClient("c", time.Hour)), "unknown authority"},
		"foreign server":   {testbed.Must(other.IssueNode("n", loopback, time.Hour)), client, "unknown authority"},
		"expired client":   {node, testbed.Must(ca.IssueClient("c", -time.Minute)), "expired"},
		"another host":     {testbed.Must(ca.IssueNode("n", []string{"127.0.0.2"}, time.Hour)), client, "not 127.0.0.1"},
		"client as server": {client, client, "127.0.0.1"},
	} {
		config, err := save(t, c.client, ca).Client()
		if err == nil {
			_, err = handshake(t, testbed.Must(save(t, c.server, ca).Server()), config)
		}
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
	if _, err := node.IssueClient("c", time.Hour); err == nil {
		t.Error("a node's certificate issued another")
	}
	if _, err := ca.IssueNode("n", []string{"localhost:5056"}, time.Hour); err == nil {
		t.Error("a host with a port was taken")
	}
}

func TestRenewalNeedsNoRestart(t *testing.T) {
	ca := testbed.Must(pki.NewCA("ca", time.Hour))
	files := save(t, testbed.Must(ca.IssueNode("old", loopback, time.Hour)), ca)
	server, client := testbed.Must(files.Server()), testbed.Must(pki.Files{CA: files.CA}.Client())
	renewed := testbed.Must(ca.IssueNode("new", loopback, time.Hour))
	for _, step := range []struct {
		path    string
		content []byte
		want    string
	}{{files.Cert, renewed.Cert, "old"}, {files.Key, renewed.Key, "new"}} {
		if err := os.WriteFile(step.path, step.content, 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := handshake(t, server, client); got != step.want {
			t.Errorf("served %q, %v; want %q", got, err, step.want)
		}
	}
}

func TestAHandshakeDoesNotOpenAnUnchangedKeyStore(t *testing.T) {
	ca := testbed.Must(pki.NewCA("ca", time.Hour))
	node := testbed.Must(ca.IssueNode("n", loopback, time.Hour))
	cert, path := testbed.Must(tls.X509KeyPair(node.Cert, node.Key)), filepath.Join(t.TempDir(), "node.p12")
	if err := os.WriteFile(path, testbed.Must(pkcs12.Modern.Encode(cert.PrivateKey, cert.Leaf, nil, "secret")), 0o600); err != nil {
		t.Fatal(err)
	}
	server := testbed.Must(pki.Files{Cert: path, Key: path, Password: "secret"}.Server())
	if allocations := testing.AllocsPerRun(5, func() { testbed.Must(server.GetCertificate(nil)) }); allocations > 30 {
		t.Errorf("finding the certificate takes %v allocations", allocations)
	}
}

func TestFilesSavedOnWindows(t *testing.T) {
	ca := testbed.Must(pki.NewCA("ca", time.Hour))
	node := testbed.Must(ca.IssueNode("n", loopback, time.Hour))
	for _, encode := range []func([]byte) ([]byte, error){
		unicode.UTF8BOM.NewEncoder().Bytes, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes,
	} {
		saved := func(text []byte) []byte {
			return testbed.Must(encode(bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))))
		}
		files := save(t, pki.Pair{Cert: saved(node.Cert), Key: saved(node.Key)}, pki.Pair{Cert: saved(ca.Cert)})
		if _, err := handshake(t, testbed.Must(files.Server()), testbed.Must(files.Client())); err != nil {
			t.Error(err)
		}
	}
}

func TestWriteNeverReplaces(t *testing.T) {
	ca := testbed.Must(pki.NewCA("ca", time.Hour))
	files := save(t, ca, ca)
	if mode := testbed.Must(os.Stat(files.Key)).Mode(); mode != 0o600 {
		t.Errorf("the key has mode %v", mode)
	}
	spare := files.Key + "2"
	for _, paths := range [][2]string{{files.Cert, spare}, {spare, files.Key}} {
		if err := testbed.Must(pki.NewCA("ca", time.Hour)).Write(paths[0], paths[1]); !errors.Is(err, fs.ErrExist) {
			t.Errorf("got %v", err)
		}
		if _, err := os.Stat(spare); err == nil {
			t.Error("half a pair was left")
		}
	}
	if kept := testbed.Must(pki.ReadPair(files.Cert, files.Key)); !bytes.Equal(kept.Key, ca.Key) || !bytes.Equal(kept.Cert, ca.Cert) {
		t.Error("the files changed")
	}
}
