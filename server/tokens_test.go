package server_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

func wantFailure(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %v with %q", err, kind, text)
	}
}

func TestATokenStaysInItsApps(t *testing.T) {
	w := startWeb(t, demoConfig(t))
	ctx, admin := testbed.Context(t), ownClient(t, w.Server)
	secret := newToken(t, admin, "team", "mine", client.RightAdmin)
	c, bearer := testbed.Dial(t, w.Addr(), client.WithToken(secret)), "Authorization: Bearer "+secret

	w.want(404, `{"error":"there is no app \"mine\"","class":"not_found"}`, "GET /v1/apps/mine/status", "", bearer)
	w.want(403, "*", "POST /v1/apps", "app_name: demo", bearer)
	_, err := c.Deploy(ctx, client.Deployment{Source: []byte("app_name: other")})
	wantFailure(t, err, client.ErrDenied, `not for "other"`)
	_, err = c.Deploy(ctx, client.Deployment{Source: []byte("app_name: mine")})
	check(t, err)

	w.want(200, `{"items":[{"app":"mine","version":1,"topics":[],"tables":[]}]}`, "GET /v1/apps", "", bearer)
	_, err = c.App(ctx, "demo")
	wantFailure(t, err, client.ErrDenied, `not for "demo"`)
	_, err = c.Table("demo", "counters").Invoke(ctx, "a", "echo", client.Value{})
	wantFailure(t, err, client.ErrDenied, `not for "demo"`)

	// A producer learns how to key its events, and is shown no list.
	producer := testbed.Dial(t, w.Addr(), client.WithToken(newToken(t, admin, "producer", "demo", client.RightAppend)))
	_, err = producer.App(ctx, "demo")
	check(t, err)
	if apps, err := producer.Apps(ctx); len(apps) != 0 || err != nil {
		t.Errorf("a producer is shown %v, %v", apps, err)
	}
}

func TestTokensOverHTTPAndARestart(t *testing.T) {
	config := demoConfig(t)
	w := startWeb(t, config)
	w.want(200, `{"items":[]}`, "GET /v1/tokens", "", w.bearer())
	create := func(name string) string {
		body := `{"name":"` + name + `","rights":["read"],"apps":["demo"]}`
		w.want(401, "*", "POST /v1/tokens", body)
		answer := w.want(200, "{*}", "POST /v1/tokens", body, w.bearer())
		w.want(409, "*already*", "POST /v1/tokens", body, w.bearer())
		return strings.TrimSuffix(answer[strings.Index(answer, "gm_"):], `"`)
	}
	kept, revoked := create("kept one"), create("revoked")
	for body, cause := range map[string]string{
		`{"name":"a","rights":["root"],"apps":["*"]}`:             "no right",
		`{"name":"a","rights":["read"]}`:                          "apps",
		`{"name":"a","apps":["*"]}`:                               "rights",
		`{"name":"a","rights":["read"],"apps":["shop*"]}`:         "app's name",
		`{"name":"a\n","rights":["read"],"apps":["*"]}`:           "cannot be a name",
		`{"name":"a","rights":["read"],"apps":["*"],"expires":9}`: "expired",
		`{"name":"a","rights":["read"],"apps":["*"],"expiry":9}`:  "unknown field",
	} {
		w.want(400, "*"+cause+"*", "POST /v1/tokens", body, w.bearer())
	}
	w.want(200, "{}", "DELETE /v1/tokens/revoked", "", w.bearer())
	w.want(404, "*", "DELETE /v1/tokens/revoked", "", w.bearer())
	check(t, w.Close())

	check(t, filepath.WalkDir(config.Data, func(path string, entry fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(kept[3:])) {
			t.Errorf("%s holds a secret", path)
		}
		return err
	}))
	w = startWeb(t, config)
	created := w.want(200, `{"items":[{"name":"kept one","rights":["read"],"apps":["demo"],"created":*}]}`, "GET /v1/tokens", "", w.bearer())
	if strings.Trim(created, "0123456789") != "" {
		t.Errorf("the list also has %s", created)
	}
	w.want(200, "*", "GET status", "", "Authorization: Bearer "+kept)
	w.want(401, "*revoked*", "GET status", "", "Authorization: Bearer "+revoked)
}

func TestRevokingEndsWhatIsOpen(t *testing.T) {
	w := startWeb(t, demoConfig(t))
	ctx, admin, rpc := testbed.Context(t), ownClient(t, w.Server), pb.NewGrainmillClient(dial(t, w.Server))
	secret := newToken(t, admin, "leaked", "demo", client.RightAdmin)
	other := "Authorization: Bearer " + newToken(t, admin, "other", "demo", client.RightRead)
	leaked := metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+secret)

	read, err := rpc.Read(leaked, &pb.ReadRequest{App: "demo", Topic: "notes", Follow: true})
	check(t, err)
	_, err = read.Recv()
	check(t, err)
	calls, err := rpc.InvokeStream(leaked)
	check(t, err)
	hold := func(key string) *pb.InvokeRequest {
		return &pb.InvokeRequest{App: "demo", Table: "counters", Key: []byte(key), Action: "hold"}
	}
	check(t, calls.Send(&pb.InvokeStreamRequest{Calls: []*pb.InvokeStreamRequest_Call{{Tag: 1, Request: hold("a")}}}))
	unary := make(chan error, 1)
	go func() {
		_, err := rpc.Invoke(leaked, hold("b"))
		unary <- err
	}()
	testbed.Eventually(t, "both calls", func() bool {
		_, a := admin.Table("demo", "counters").Get(ctx, "a")
		_, b := admin.Table("demo", "counters").Get(ctx, "b")
		return a == nil && b == nil
	})
	follow := w.open("GET topics/notes/events?follow", "", "Authorization: Bearer "+secret)
	defer follow.Body.Close()
	bystander := w.open("GET topics/notes/events?follow&limit=1", "", other)
	defer bystander.Body.Close()

	// The server asks for the body only after it has checked the token.
	upload, err := net.Dial("tcp", w.HTTPAddr())
	check(t, err)
	defer upload.Close()
	_, err = io.WriteString(upload, "PUT /v1/apps/demo/tables/plain/grains/late HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"+
		"Expect: 100-continue\r\nContent-Length: 1\r\nAuthorization: Bearer "+secret+"\r\n\r\n")
	check(t, err)
	_, err = io.ReadFull(upload, make([]byte, len("HTTP/1.1 100")))
	check(t, err)

	check(t, admin.RevokeToken(ctx, "leaked"))
	_, readErr := read.Recv()
	_, callErr := calls.Recv()
	for _, err := range []error{readErr, callErr, <-unary} {
		if status.Code(err) != codes.Unauthenticated || !strings.Contains(err.Error(), "revoked") {
			t.Errorf("it ended with %v", err)
		}
	}
	_, err = io.WriteString(upload, "1")
	check(t, err)
	w.want(200, "*", "POST topics/notes/events?key=k", `"news"`)
	for body, want := range map[io.Reader]string{follow.Body: "revoked", upload: "revoked", bystander.Body: "news"} {
		if text, _ := io.ReadAll(body); !bytes.Contains(text, []byte(want)) {
			t.Errorf("got %s, want %s", text, want)
		}
	}
	w.want(http.StatusNotFound, "*", "GET tables/plain/grains/late", "")
}

func TestATokenExpires(t *testing.T) {
	s := start(t, demoConfig(t))
	ctx, admin := testbed.Context(t), ownClient(t, s)
	var created client.NewToken
	testbed.Eventually(t, "a token that arrives before it expires", func() bool {
		var err error
		created, err = admin.CreateToken(ctx, client.Token{
			Name: "brief", Rights: []client.Right{client.RightInvoke}, Apps: []string{"demo"}, Expires: time.Now().UnixMilli() + 200,
		})
		return err == nil
	})
	_, err := testbed.Dial(t, s.Addr(), client.WithToken(created.Secret)).Table("demo", "counters").Invoke(ctx, "a", "hold", client.Value{})
	wantFailure(t, err, client.ErrDenied, "expired")
}

func TestAuthorizeForAnotherPort(t *testing.T) {
	s := start(t, demoConfig(t))
	producer := "Bearer " + newToken(t, ownClient(t, s), "producer", "demo", client.RightAppend)
	loopback, everywhere := &net.TCPAddr{IP: net.IPv6loopback}, &net.TCPAddr{IP: net.IPv4zero}
	check(t, s.Authorize(loopback, "", client.RightAppend, "demo"))
	check(t, s.Authorize(everywhere, producer, client.RightAppend, "demo"))
	wantFailure(t, s.Authorize(everywhere, "", client.RightAppend, "demo"), client.ErrDenied, "a token")
	if s.Authorize(everywhere, producer, client.RightInvoke, "demo") == nil || s.Authorize(everywhere, producer, client.RightAppend, "other") == nil {
		t.Error("a token went beyond its rights")
	}
}
