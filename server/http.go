package server

import (
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/show"
)

func (s *Server) newHTTP() *http.Server {
	mux := http.NewServeMux()
	for _, route := range routes {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) { s.serveRoute(route, w, r) })
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { noRoute(mux, w, r) })
	return &http.Server{
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelWarn),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
			w.Header().Set("Cache-Control", "no-store")
			if err := checkBrowser(r); err != nil {
				writeError(w, err)
				return
			}
			if !s.requests.TryRLock() {
				writeError(w, errStopping)
				return
			}
			defer s.requests.RUnlock()
			mux.ServeHTTP(w, markKey(r))
		}),
	}
}

// keyMark goes in front of a grain's key in a path. Without it ServeMux would lose the keys "", ".", ".." and "/".
const keyMark = "~"

func markKey(r *http.Request) *http.Request {
	path := r.URL.RawPath
	if path == "" {
		path = r.URL.EscapedPath()
	}
	segments := strings.Split(path, "/")
	const keyAt = 7 // in grainPath
	for i, segment := range segments {
		text, _ := url.PathUnescape(segment) // net/http has checked it
		if i == keyAt && segments[keyAt-1] == "grains" {
			text = keyMark + text
		}
		segments[i] = url.PathEscape(text)
	}
	marked, address := *r, *r.URL
	address.RawPath = strings.Join(segments, "/")
	address.Path, _ = url.PathUnescape(address.RawPath)
	marked.URL = &address
	return &marked
}

func noRoute(mux *http.ServeMux, w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		other := *r
		other.Method = method
		if _, pattern := mux.Handler(&other); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if allowed == nil {
		writeError(w, fault.NotFound.Errorf("the API has no such path; it begins at /v1/apps, and a slash in a key is written %%2F"))
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	writeJSON(w, http.StatusMethodNotAllowed, failure{Error: "this path takes " + strings.Join(allowed, ", "), Class: "invalid"})
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = show.NewEncoder(w).Encode(body) // it fails only if the client has gone
}
