package server_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/server"
)

type described struct {
	OperationID, Summary string
	Parameters           []struct{ Name, In, Description string }
	Responses            map[string]struct {
		Content map[string]struct{ Schema *jsonschema.Schema }
	}
}

func TestOpenAPIAgreesWithTheServer(t *testing.T) {
	w := startWeb(t, demoConfig(t))
	w.want(200, "*", "POST topics/adds/events", `{"name":"ann","n":1}`)
	w.want(200, "*", "POST topics/jobs/events", `{"name":"bob","reject":"no"} {"name":"cy","fail":"no"}`)
	w.want(200, "*", "POST tables/counters/grains/ann/actions/remember", `[1]`)
	w.want(409, "*", "POST wait", "")
	var spec struct {
		Paths map[string]map[string]described
	}
	check(t, json.Unmarshal(w.read("GET /openapi.json"), &spec))

	fill := strings.NewReplacer("{$}", "", "{app}", "demo", "{topic}", "adds", "{table}", "counters", "{key}", "ann")
	ids, validated := map[string]bool{}, 0
	for pattern := range w.Calls() {
		method, path, isHTTP := strings.Cut(strings.TrimSuffix(pattern, "{$}"), " ")
		if !isHTTP {
			continue
		}
		op := spec.Paths[path][strings.ToLower(method)]
		if op.Summary == "" || ids[op.OperationID] {
			t.Errorf("%s needs an entry of its own in operations", pattern)
		}
		ids[op.OperationID] = true
		var names []string
		for _, p := range op.Parameters {
			if p.Description == "" {
				t.Errorf("%s: queryParameters lacks %s", pattern, p.Name)
			}
			if p.In == "query" {
				names = append(names, p.Name)
			}
		}
		request := method + " " + fill.Replace(path)
		w.want(400, "*this takes "+strings.Join(names, ", ")+`"*`, request+"?unheard_of", "", w.bearer())
		if method != "GET" || strings.Contains(request, "{") {
			continue
		}
		response := w.open(request, "", w.bearer())
		if schema := op.Responses["200"].Content[response.Header.Get("Content-Type")].Schema; schema != nil && schema.Format != "binary" && response.StatusCode == http.StatusOK {
			validated++
			if err := validate(schema, response.Body); err != nil {
				t.Errorf("%s: %v", pattern, err)
			}
		}
		response.Body.Close()
	}
	if len(ids) != server.Described() || validated < 12 {
		t.Errorf("there are %d routes and %d descriptions, and %d answers had a schema", len(ids), server.Described(), validated)
	}
}

// validate checks the first item of an answer.
func validate(schema *jsonschema.Schema, answer io.Reader) error {
	resolved, err := schema.Resolve(nil)
	if err != nil {
		return err
	}
	var item any
	if err := json.NewDecoder(answer).Decode(&item); err != nil {
		return err
	}
	return resolved.Validate(item)
}

func TestPartsComeInPages(t *testing.T) {
	w := startApp(t, relayYAML, handler.Actions{"split": relayActions["split"], "pass": relayActions["pass"], "doze": func(g *handler.Grain, m handler.Message) error {
		g.List("l").Append(handler.Int(1))
		g.Map("m").Put("a", handler.Int(1))
		g.Map("m").Put("b", handler.Int(1))
		for _, name := range []string{"a", "b", "c"} {
			due := time.Now().Add(2 * time.Hour)
			if name == m.Payload.Text() { // the earliest is stored apart
				due = due.Add(-time.Hour)
			}
			g.SetTimer(name, due, "pass", handler.Int(1))
		}
		return nil
	}}, 2)
	for earliest, key := range map[string]string{"a": ".", "b": "..", "c": "x"} {
		w.want(200, "null", "POST tables/relays/grains/-/actions/doze?key="+key, `"`+earliest+`"`)
		for limit := 1; limit <= 6; limit++ {
			var got string
			for from := new(""); from != nil; {
				var page struct {
					Items []struct {
						Kind, Name, Action string
						Length             int
					}
					Next *string
				}
				check(t, json.Unmarshal(w.read(fmt.Sprintf("GET tables/relays/grains/%s/parts?limit=%d&from=%s", key, limit, url.QueryEscape(*from))), &page))
				got, from = got+strings.Trim(fmt.Sprint(page.Items), "[]"), page.Next
			}
			if want := "{listl1}{mapm2}{timerapass0}{timerbpass0}{timercpass0}"; strings.ReplaceAll(got, " ", "") != want {
				t.Errorf("by %d with %s earliest the parts are %s", limit, earliest, got)
			}
		}
	}
	w.want(400, "*write - for the key*", "GET tables/relays/grains/x?key=y", "")
}
