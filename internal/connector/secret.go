package connector

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/pki"
	"github.com/grainmill/grainmill/internal/value"
)

// Secrets resolves the ${NAME}s of one connector and remembers their values, so that they can be taken out of
// errors. A library's error names the address that it dialled, and an endpoint's may repeat a token.
type Secrets struct {
	LookupEnv func(string) (string, bool)
	hidden    [][2]string // a value, and what is shown in its place
}

// Resolve is app.ResolveText.
func (s *Secrets) Resolve(text string) (string, error) {
	return app.ResolveText(text, func(name string) (string, bool) {
		secret, ok := s.LookupEnv(name)
		s.replace(secret, "${"+name+"}")
		return secret, ok
	})
}

// Hide adds a secret that the app has written out.
func (s *Secrets) Hide(secret string) { s.replace(secret, "(hidden)") }

var (
	// doubtfulName matches the headers and parameters that hold a credential as often as not.
	doubtfulName = regexp.MustCompile(`(?i)auth|key|sig|session|code|pass|pwd`)
	// longWord matches a part of a value that is too long to turn up in an error by chance.
	longWord = regexp.MustCompile(`[^\s;,="]{8,}`)
	// longSegment matches a part of a path that may be a webhook's password.
	longSegment = regexp.MustCompile(`[^/]{16,}`)
)

// HideHeader hides a header or a parameter that holds a credential. An endpoint may repeat just a part of it,
// such as one cookie, or what follows Bearer.
func (s *Secrets) HideHeader(name, text string) {
	if IsCredential(name) {
		s.Hide(text)
		s.Hide(text[strings.LastIndexByte(text, ' ')+1:])
	} else if !doubtfulName.MatchString(name) {
		return
	}
	for _, word := range longWord.FindAllString(text, -1) {
		s.Hide(word)
	}
}

// HideURL hides the credentials in a URL's path and query.
func (s *Secrets) HideURL(u *url.URL) {
	s.Hide(u.RawQuery)
	for name, values := range u.Query() {
		for _, text := range values {
			s.HideHeader(name, text)
		}
	}
	for _, segment := range longSegment.FindAllString(u.Path, -1) {
		s.Hide(segment)
	}
}

func (s *Secrets) replace(secret, shown string) {
	if secret = strings.TrimSpace(secret); secret == "" {
		return
	}
	quoted := value.Text(secret).String()
	for _, spelling := range slices.Compact([]string{secret, quoted[1 : len(quoted)-1], url.PathEscape(secret), url.QueryEscape(secret)}) {
		s.hidden = append(s.hidden, [2]string{spelling, shown})
	}
	slices.SortStableFunc(s.hidden, func(a, b [2]string) int { return cmp.Compare(len(b[0]), len(a[0])) }) // one may hold another
}

// Clean returns an error with the same text, less the secrets.
func (s *Secrets) Clean(err error) error {
	if err == nil {
		return nil
	}
	var pairs []string
	for _, pair := range s.hidden {
		pairs = append(pairs, pair[:]...)
	}
	return errors.New(strings.NewReplacer(pairs...).Replace(err.Error()))
}

// Files resolves TLS settings.
func (s *Secrets) Files(t *app.TLS) (pki.Files, error) {
	f := pki.Files{Cert: t.CertFile, Key: cmp.Or(t.KeyFile, t.CertFile), CA: t.CAFile, Password: t.Password, CAPassword: t.CAPassword}
	for _, text := range []*string{&f.Cert, &f.Key, &f.CA, &f.Password, &f.CAPassword} {
		var err error
		if *text, err = s.Resolve(*text); err != nil {
			return f, err
		}
	}
	return f, nil
}
