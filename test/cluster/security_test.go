package cluster

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/pki"
	"github.com/grainmill/grainmill/internal/testbed"
)

// admitted connects to a peer port with the key of a data directory, or with none, and reports whether the
// node keeps the connection.
func admitted(t *testing.T, addr, protocol, data string) bool {
	t.Helper()
	config := &tls.Config{InsecureSkipVerify: true, NextProtos: []string{protocol}}
	if data != "" {
		pair, err := tls.LoadX509KeyPair(filepath.Join(data, "peer.pem"), filepath.Join(data, "peer.pem"))
		check(t, err)
		config.Certificates = []tls.Certificate{pair}
	}
	conn, err := tls.Dial("tcp", addr, config)
	check(t, err) // in TLS 1.3 the client is done before the server has seen its key
	defer conn.Close()
	check(t, conn.SetReadDeadline(time.Now().Add(2*time.Second)))
	_, err = io.ReadAll(conn)
	return errors.Is(err, os.ErrDeadlineExceeded)
}

func TestPeerPortAdmitsOnlyMembers(t *testing.T) {
	t.Parallel()
	c, other := testbed.StartCluster(t, 3, "--shards", "1"), testbed.StartCluster(t, 1, "--shards", "1")
	port, removed, stranger := c.Nodes[0].PeerAddr, c.Nodes[2], other.Nodes[0]
	remove(c, c.Nodes[0], removed.ID)
	removed.Wait()
	for _, protocol := range []string{"grainmill-raft/1", "grainmill-call/1"} {
		if !admitted(t, port, protocol, c.Nodes[1].Data) {
			t.Errorf("%s refuses a member", protocol)
		}
		for who, data := range map[string]string{"a caller with no key": "", "a removed node": removed.Data, "a node of another cluster": stranger.Data} {
			if admitted(t, port, protocol, data) {
				t.Errorf("%s admits %s", protocol, who)
			}
		}
	}
	plain, err := net.Dial("tcp", port)
	check(t, err)
	defer plain.Close()
	_, err = io.WriteString(plain, "GET / HTTP/1.0\r\n\r\n")
	check(t, err)
	if answer, _ := io.ReadAll(plain); len(answer) > 0 {
		t.Errorf("plain text is answered with %q", answer)
	}

	// A node of another cluster that takes over a member's address does not take its place.
	c.Nodes[1].Kill()
	stranger.Stop()
	stranger.PeerAddr = c.Nodes[1].PeerAddr
	stranger.Restart()
	c.Nodes[0].Stop()
	c.Nodes[0].Restart()
	c.Nodes[0].AwaitOutput("another node than " + c.Nodes[1].ID)
	if status := other.Settle(); len(status.Nodes) != 1 {
		t.Errorf("the other cluster is %+v", status)
	}
}

func TestClusterWithTLS(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	issue := func(args ...string) (files pki.Files) {
		result := testbed.Run(t, testbed.Command(t, append([]string{"cert", "--dir", dir}, args...)...), "")
		check(t, json.Unmarshal([]byte(result.Stdout), &files))
		files.CA = filepath.Join(dir, "ca.crt")
		return files
	}
	issue("ca")
	trusting, err := issue("client", "reports").Client()
	check(t, err)
	c := testbed.NewCluster(t, []string{"--shards", "2", "--require-auth", "--require-client-cert"}, client.WithTLS(trusting))
	for _, name := range []string{"a", "b", "c"} {
		files := issue("node", name)
		c.Add("--tls-ca", files.CA, "--tls-cert", files.Cert, "--tls-key", files.Key)
	}
	c.Settle()
	deploy(t, c.Client())
	byCertificate := testbed.Dial(t, c.Addrs(), client.WithTLS(trusting))
	if _, err := addOne(t.Context(), byCertificate, 0); !errors.Is(err, client.ErrDenied) {
		t.Errorf("a certificate with no rights gets %v", err)
	}
	_, err = c.Client().CreateToken(t.Context(), client.Token{Name: "reports", Certificate: true, Rights: []client.Right{client.RightInvoke}, Apps: []string{"demo"}})
	check(t, err)
	count(t, byCertificate, 1)
	c.Nodes[0].Kill()
	count(t, byCertificate, 2)

	files := issue("node", "d")
	flags := strings.Fields("--peer 127.0.0.1:0 --join " + c.Nodes[1].Addr + " --tls-cert " + files.Cert + " --tls-key " + files.Key)
	refused(t, t.TempDir(), "certificate", append(flags, "--token-file", c.TokenFile())...) // it does not trust the member
}
