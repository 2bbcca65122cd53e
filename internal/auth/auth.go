// Package auth describes tokens: who may do what, on which apps.
package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/fault"
)

// Right is a kind of call. Admin includes the others; none of those includes another.
type Right string

// The rights.
const (
	Read   Right = "read"
	Append Right = "append"
	Invoke Right = "invoke"
	Write  Right = "write"
	Admin  Right = "admin"
)

// Rights lists them all.
var Rights = []Right{Read, Append, Invoke, Write, Admin}

// AllApps stands for every app, present and future, and for the server itself.
const AllApps = "*"

// Token gives rights on apps to whoever shows its secret, or a client certificate with its name.
type Token struct {
	Name        string   `json:"name"`
	Rights      []Right  `json:"rights"`
	Apps        []string `json:"apps"`
	Certificate bool     `json:"certificate,omitempty"` // it has no secret: Name is a certificate's common name
	Created     int64    `json:"created"`               // in Unix milliseconds
	Expires     int64    `json:"expires,omitempty"`     // likewise; 0 is never
}

// Covers reports whether t has any right on app.
func (t *Token) Covers(app string) bool {
	return slices.Contains(t.Apps, AllApps) || slices.Contains(t.Apps, app)
}

// Has reports whether t has a right on the apps that it covers.
func (t *Token) Has(right Right) bool {
	return slices.Contains(t.Rights, Admin) || slices.Contains(t.Rights, right)
}

// Limits of a token.
const (
	maxApps   = 1000
	minSecret = 16
)

var (
	tokenName = regexp.MustCompile(`^[\pL\pN_]([\pL\pN _.@:-]{0,126}[\pL\pN_])?$`)
	appName   = regexp.MustCompile(`^(\*|[\w.-]{1,256})$`)
	secret    = regexp.MustCompile(`^[!-~]*$`)
)

// CheckName checks the name of a token or a client certificate.
func CheckName(name string) error {
	if !tokenName.MatchString(name) {
		return fault.Invalid.Errorf("%.200q cannot be a name; use 1 to 128 letters and digits, with spaces or _.@:- between them", name)
	}
	return nil
}

// Check checks what a user gave.
func (t *Token) Check() error {
	for _, right := range t.Rights {
		if !slices.Contains(Rights, right) {
			return fault.Invalid.Errorf("there is no right %.200q; the rights are %q", right, Rights)
		}
	}
	for _, app := range t.Apps {
		if !appName.MatchString(app) {
			return fault.Invalid.Errorf("%.200q is neither an app's name nor %q, for all apps", app, AllApps)
		}
	}
	switch {
	case len(t.Rights) == 0 || len(t.Rights) > len(Rights):
		return fault.Invalid.Errorf("a token needs one or more of the rights %q, each once", Rights)
	case len(t.Apps) == 0 || len(t.Apps) > maxApps:
		return fault.Invalid.Errorf("a token needs 1 to %d apps, or %q for all", maxApps, AllApps)
	case t.Expires != 0 && t.Expires <= t.Created:
		return fault.Invalid.Errorf("the token would have expired already; its expiry is in Unix milliseconds")
	}
	return CheckName(t.Name)
}

// NewSecret returns a secret. The prefix lets a scanner find one that was committed or logged.
func NewSecret() string { return "gm_" + rand.Text() }

// CheckSecret refuses a secret that is easy to guess, or that no header can carry.
func CheckSecret(text string) error {
	if len(text) < minSecret || !secret.MatchString(text) {
		return errors.New("a token is one line of 16 or more ASCII characters, with no spaces")
	}
	return nil
}

// Hash is all that is stored of a secret. Secrets are random, so a slow hash would add nothing.
type Hash [sha256.Size]byte

// HashOf hashes a secret.
func HashOf(secret string) Hash { return sha256.Sum256([]byte(secret)) }

// IsLoopback reports whether a host, which has no port, is sure to be this machine.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
