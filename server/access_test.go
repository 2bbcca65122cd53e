package server_test

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/server"
)

// whoMay gives, by the first pattern that matches a call, the tokens that may make it. A call that matches
// none is for the admins of the whole server.
var whoMay = []struct{ call, tokens string }{
	{`^/grpc.health|^GET /(healthz|readyz|{\$}|console/.*|openapi.json)$`, "nobody elsewhere read append invoke write admin reader"},
	{`^/grpc.reflection|/(Apps|ClusterStatus)$|^GET /v1/(apps|cluster)$`, "elsewhere read append invoke write admin reader"},
	{`^GET /v1/apps/{app}$`, "read append invoke write admin reader"},
	{`^GET /metrics$`, "elsewhere read admin reader"},
	{`/Append$|^POST .*/events$`, "append admin"},
	{`/Invoke$|/actions/`, "invoke admin"},
	{`/InvokeStream$`, "invoke admin elsewhere"}, // each call on it is checked: see TestATokenStaysInItsApps
	{`/(Write|RetryDead|DropDead|SetAside)$|^(POST|PUT|DELETE) .*/(tables|dead)/`, "write admin"},
	{`Admin/Deploy$|^POST /v1/apps$`, "admin elsewhere"}, // likewise, once the app is known
	{`Admin/Remove$|^DELETE /v1/apps/{app}$`, "admin"},
	{`^/grainmill.v1.Grainmill/|^GET /v1/apps/{app}/|/wait$|/consumers/`, "read admin reader"},
}

func ownClient(t *testing.T, s *server.Server) *client.Client {
	c, err := s.Client()
	check(t, err)
	t.Cleanup(func() { check(t, c.Close(context.Background())) })
	return c
}

func newToken(t *testing.T, admin *client.Client, name, app string, rights ...client.Right) string {
	t.Helper()
	created, err := admin.CreateToken(testbed.Context(t), client.Token{Name: name, Apps: []string{app}, Rights: rights})
	check(t, err)
	return created.Secret
}

func TestEveryCallNeedsItsRight(t *testing.T) {
	if server.CheckUndeclared() == nil {
		t.Error("a call that declares no right is allowed")
	}
	config := demoConfig(t)
	config.RequireAuth = true
	w := startWeb(t, config)
	admin, conn := ownClient(t, w.Server), dial(t, w.Server)
	// The app is missing, so that the calls which are let in change nothing, and end at once.
	tokens := map[string]string{
		"nobody":    "",
		"elsewhere": newToken(t, admin, "elsewhere", "demo", client.RightAdmin),
		"reader":    newToken(t, admin, "reader", client.AllApps, client.RightRead),
	}
	for _, right := range []client.Right{"read", "append", "invoke", "write", "admin"} {
		tokens[string(right)] = newToken(t, admin, string(right), "missing", right)
	}
	for call, declared := range w.Calls() {
		if !declared {
			t.Errorf("%s declares no right", call)
		}
		if strings.Contains(call, "EventService/") { // each message names its app: see TestSourcesAskForTokens in internal/connector
			continue
		}
		var allowed []string
		for _, rule := range slices.Backward(whoMay) {
			if regexp.MustCompile(rule.call).MatchString(call) {
				allowed = strings.Fields(rule.tokens)
			}
		}
		for name, secret := range tokens {
			var admitted bool
			if strings.HasPrefix(call, "/") {
				admitted = admitsRPC(t, conn, call, secret)
			} else {
				admitted = w.admits(call, secret)
			}
			if admitted != slices.Contains(allowed, name) {
				t.Errorf("%s admits the token %q: %v, against whoMay", call, name, admitted)
			}
		}
	}
}

func (w web) admits(pattern, secret string) bool {
	var headers []string
	if secret != "" {
		headers = []string{"Authorization: Bearer " + secret}
	}
	response := w.open(regexp.MustCompile(`{.*?}`).ReplaceAllString(pattern, "missing"), "", headers...)
	defer response.Body.Close()
	return response.StatusCode != http.StatusUnauthorized && response.StatusCode != http.StatusForbidden
}

// admitsRPC sends one request that has only its app. On the wire, a unary call is such a stream too.
func admitsRPC(t *testing.T, conn *grpc.ClientConn, call, secret string) bool {
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(call[1:], "/", ".")))
	check(t, err)
	method := found.(protoreflect.MethodDescriptor)
	request := dynamicpb.NewMessage(method.Input())
	if field := method.Input().Fields().ByName("app"); field != nil && method.Name() != "Apps" {
		request.Set(field, protoreflect.ValueOfString("missing"))
	}
	ctx, cancel := context.WithCancel(testbed.Context(t))
	defer cancel()
	if secret != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+secret)
	}
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, call)
	check(t, err)
	_, _ = stream.SendMsg(request), stream.CloseSend() // RecvMsg gives the outcome
	code := status.Code(stream.RecvMsg(dynamicpb.NewMessage(method.Output())))
	return code != codes.Unauthenticated && code != codes.PermissionDenied
}
