package server

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/show"
)

// route is one operation of the HTTP API. What serve returns is sent as JSON, unless it has streamed.
type route struct {
	pattern    string
	parameters string // the query parameters that it takes, besides timeout
	access     access
	serve      func(*request) (any, error)
}

const (
	appPath   = "/v1/apps/{app}"
	topicPath = appPath + "/topics/{topic}"
	tablePath = appPath + "/tables/{table}"
	grainPath = tablePath + "/grains/{key}"
)

var routes = []route{
	{"GET /{$}", "", anyone, (*request).console},
	{"GET /console/{file}", "", anyone, (*request).console},
	{"GET /healthz", "", anyone, (*request).healthy},
	{"GET /readyz", "", anyone, (*request).ready},
	{"GET /metrics", "", access{auth.Read, someApp}, (*request).metrics},
	{"GET /debug/pprof/{profile}", "seconds debug", admins, (*request).profile},

	{"GET /v1/tokens", "", admins, (*request).listTokens},
	{"POST /v1/tokens", "", admins, (*request).createToken},
	{"DELETE /v1/tokens/{name}", "", admins, (*request).revokeToken},

	{"GET /v1/cluster", "", callers, (*request).clusterStatus},
	{"DELETE /v1/cluster/nodes/{node}", "", admins, (*request).removeNode},
	{"GET /v1/backup", "", admins, (*request).backup},

	{"GET /v1/apps", "", callers, (*request).listApps},
	{"POST /v1/apps", "drop", deployers, (*request).deploy},
	{"GET " + appPath, "", members, (*request).describeApp},
	{"DELETE " + appPath, "", appAdmins, (*request).removeApp},
	{"GET " + appPath + "/status", "", readers, (*request).status},
	{"GET " + appPath + "/activity", "", readers, (*request).activity},
	{"GET " + appPath + "/wait", "allow_dead", readers, (*request).wait},
	{"POST " + appPath + "/wait", "allow_dead", readers, (*request).wait},
	{"GET " + appPath + "/dead", "from limit", readers, (*request).listDead},
	{"POST " + appPath + "/dead/retry", "id", writers, (*request).retryDead},
	{"POST " + appPath + "/dead/drop", "id", writers, (*request).dropDead},

	{"POST " + topicPath + "/events", "key key_field id_field format header", appenders, (*request).appendEvents},
	{"GET " + topicPath + "/events", "from after consumer follow limit", readers, (*request).readEvents},
	{"GET " + topicPath + "/consumers/{consumer}", "", readers, (*request).position},
	{"PUT " + topicPath + "/consumers/{consumer}", "", readers, (*request).commitPosition},

	{"GET " + tablePath + "/grains", "prefix from to limit", readers, (*request).scan},
	{"POST " + tablePath + "/grains", "key key_field value_field map map_key_field format", writers, (*request).load},
	{"GET " + tablePath + "/changes", "key", readers, (*request).watch},
	{"GET " + grainPath, "key map map_key list prefix from to limit", readers, (*request).get},
	{"PUT " + grainPath, "key map map_key", writers, (*request).put},
	{"DELETE " + grainPath, "key map map_key", writers, (*request).delete},
	{"POST " + grainPath + "/actions/{action}", "key header", invokers, (*request).invoke},
	{"POST " + grainPath + "/set-aside", "key", writers, (*request).setAside},
	{"POST " + grainPath + "/retry", "key", writers, (*request).retryGrain},
	{"GET " + grainPath + "/parts", "key from limit", readers, (*request).listParts},

	{"GET " + appPath + "/queries/{query}/events", "key filter skip limit", readers, (*request).find},
}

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

// failure is the body of an error.
type failure struct {
	Error string `json:"error"`
	Class string `json:"class"`
}

var failures = [...]struct {
	status int
	class  string
}{
	fault.Internal:    {http.StatusInternalServerError, "internal"},
	fault.Invalid:     {http.StatusBadRequest, "invalid"},
	fault.NotFound:    {http.StatusNotFound, "not_found"},
	fault.Denied:      {http.StatusForbidden, "denied"},
	fault.Conflict:    {http.StatusConflict, "conflict"},
	fault.Refused:     {http.StatusConflict, "refused"},
	fault.Rejected:    {http.StatusUnprocessableEntity, "rejected"},
	fault.Failed:      {http.StatusServiceUnavailable, "failed"},
	fault.Unavailable: {http.StatusGatewayTimeout, "unavailable"},
	fault.Full:        {http.StatusInsufficientStorage, "full"},
}

func failureOf(err error) (int, failure) {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge, failure{"the body is over the limit of " + strconv.Itoa(limit.Batch) + " bytes; nothing was stored", "invalid"}
	}
	if fault.ClassOf(err) == fault.Internal && errors.Is(err, context.DeadlineExceeded) {
		err = fault.Unavailable.Errorf("timed out; the request may still take effect, so ask again with the same Idempotency-Key")
	}
	f := failures[fault.ClassOf(err)]
	if errors.Is(err, api.ErrUnauthenticated) {
		f.status = http.StatusUnauthorized
	}
	return f.status, failure{err.Error(), f.class}
}

func writeError(w http.ResponseWriter, err error) {
	status, body := failureOf(err)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, status, body)
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = show.NewEncoder(w).Encode(body) // it fails only if the client has gone
}
