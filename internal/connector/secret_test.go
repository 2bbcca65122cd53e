package connector_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAnEndpointThatRepeatsCredentialsShowsNone(t *testing.T) {
	t.Parallel()
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintln(w, "no such shop:", r.Header.Get("Shop"), r.RequestURI, r.URL.Query(), r.URL.Query().Encode(), r.Cookies()[0].Value)
		_, password, _ := r.BasicAuth()
		_ = json.NewEncoder(w).Encode([]any{r.Header, password})
	}))
	defer web.Close()
	b := run(t, `
		topics: [{topic_name: t}]
		sinks:
		- {sink_name: s, type: http, topic_name: t, username: me, password: 's3cret"p',
		   url: "%s/hooks/s3cret-0123456789?token=s3cret%%2Bq&key=s3cret-key&sig=s3cret-sig&token=s3cret-second",
		   headers: {Shop: north-east, Cookie: "a=s3cret-one; b=s3cret-two", X-Auth: s3cret, Ocp-Apim-Subscription-Key: s3cret-sub, X-Secret: s3cret and more}}`, web.URL)
	b.append("t", "1")
	b.drain()
	shown := fmt.Sprint(b.status(), b.dead(), b.log.String())
	if contains(t, shown, "no such shop: north-east /hooks/"); strings.Contains(shown, "s3cret") {
		t.Errorf("a secret is shown: %s", shown)
	}
}
