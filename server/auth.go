package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"time"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
)

// proof is what a request shows.
type proof struct {
	authorization string               // the header, or gRPC's metadata: "Bearer TOKEN"
	tls           *tls.ConnectionState // nil in plain text; only a verified client certificate counts
}

// authorize checks a request to a source's own port, which listens on addr. Off loopback it
// needs a token, and on loopback whatever the server's own ports need. On a stream,
// call it for each message, so that a revoked token ends it. It reads no disk.
func (s *Server) authorize(addr net.Addr, authorization string, right auth.Right, app string) error {
	who, err := s.identify(proof{authorization: authorization}, s.config.RequireAuth || !onLoopback(addr))
	if err != nil {
		return err
	}
	return who.may(right, app)
}

// caller is who makes a request.
type caller struct {
	*auth.Token
	valid  context.Context // nil unless the token can be revoked
	engine *engine.Engine  // likewise
}

var (
	nobody    = &caller{Token: &auth.Token{}}
	superuser = &caller{Token: &auth.Token{Rights: []auth.Right{auth.Admin}, Apps: []string{auth.AllApps}}}
	// localUser has shown nothing to a server that does not ask.
	localUser = &caller{Token: &auth.Token{Rights: []auth.Right{auth.Read, auth.Append, auth.Invoke, auth.Write}, Apps: []string{auth.AllApps}}}
)

const adminTokenHint = "the admin token, which is in admin.token in the server's data directory"

// identify prefers a token to a certificate. A token that is shown counts even where none is required.
func (s *Server) identify(c proof, required bool) (*caller, error) {
	var token *engine.Token
	if scheme, secret, _ := strings.Cut(c.authorization, " "); strings.EqualFold(scheme, "Bearer") {
		hash := auth.HashOf(strings.TrimSpace(secret)) // the time that comparing hashes takes tells nothing of a secret
		if hash == s.tokenHash {
			return superuser, nil
		}
		var err error
		if token, err = s.engine.TokenByHash(hash); token == nil {
			return nil, cmp.Or(err, api.Unauthenticated("the token is unknown or was revoked; it is not "+adminTokenHint))
		}
	} else if c.tls != nil && len(c.tls.VerifiedChains) > 0 {
		cert := c.tls.VerifiedChains[0][0]
		if time.Now().After(cert.NotAfter) { // a connection can outlive it
			return nil, api.Unauthenticated("the client certificate has expired")
		}
		var err error
		if token, err = s.engine.TokenByName(cert.Subject.CommonName); err != nil {
			return nil, err
		} else if token == nil || !token.Certificate {
			return nil, fault.Denied.Errorf("the client certificate %q has no rights; an admin gives them with `grainmill token create NAME --certificate`", cert.Subject.CommonName)
		}
	} else if required {
		return nil, api.Unauthenticated("this needs a client certificate or a token, such as " + adminTokenHint)
	} else {
		return localUser, nil
	}
	who := &caller{Token: &token.Token, valid: token.Valid, engine: s.engine}
	return who, who.lapsed()
}

// lapsed returns an error once the token is revoked or has expired.
func (c *caller) lapsed() error {
	switch {
	case c.valid == nil || c.valid.Err() == nil:
		return nil
	case errors.Is(c.valid.Err(), context.DeadlineExceeded):
		return api.Unauthenticated("the token " + c.Name + " has expired")
	}
	return api.Unauthenticated("the token " + c.Name + " was revoked")
}

// holds checks a right, or with "" any right, on an app that need not exist.
func (c *caller) holds(right auth.Right, app string) error {
	switch {
	case !c.Covers(app) && app == auth.AllApps:
		return fault.Denied.Errorf("this needs a token for all apps, and %q is only for %q", c.Name, c.Apps)
	case !c.Covers(app):
		return fault.Denied.Errorf("the token %q is for the apps %q, not for %.200q", c.Name, c.Apps, app)
	}
	return c.has(right)
}

func (c *caller) has(right auth.Right) error {
	switch {
	case right == "" || c.Has(right):
		return c.lapsed()
	case c == localUser:
		return api.Unauthenticated("this needs " + adminTokenHint)
	}
	return fault.Denied.Errorf("this needs the right %q, and the token %q has only %q", right, c.Name, c.Rights)
}

// may is holds for an app that is about to be used.
func (c *caller) may(right auth.Right, app string) error {
	if err := c.holds(right, app); err != nil || c.engine == nil || app == auth.AllApps {
		return err
	}
	if _, err := c.engine.App(app); fault.ClassOf(err) == fault.NotFound {
		return fault.NotFound.Errorf("there is no app %.200q", app) // the engine's error names the other apps
	}
	return nil
}

// check checks a call that names app, which is "" if it names none.
func (c *caller) check(need access, app string) error {
	switch need.scope {
	case public:
		return nil
	case namedApp:
		return c.may(need.right, cmp.Or(app, auth.AllApps))
	case someApp:
		return c.has(need.right)
	case wholeServer:
		return c.holds(need.right, auth.AllApps)
	}
	return fault.Denied.Errorf("this call declares no right, so nobody may make it")
}

// callerFor identifies the caller of one of the server's own ports.
func (s *Server) callerFor(need access, c proof) (*caller, error) {
	if need == anyone {
		return nobody, nil
	}
	return s.identify(c, s.config.RequireAuth || s.exposed)
}

type callerKey struct{}

// bind returns the context of c's request, which ends if the token lapses.
func (c *caller) bind(ctx context.Context) (_ context.Context, release func()) {
	ctx = context.WithValue(ctx, callerKey{}, c)
	if c.valid == nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.valid, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func callerOf(ctx context.Context) *caller {
	c, _ := ctx.Value(callerKey{}).(*caller)
	return cmp.Or(c, nobody)
}
