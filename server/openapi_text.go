package server

import (
	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/show"
	"github.com/grainmill/grainmill/internal/value"
)

// operation is what the route table does not say of a route.
type operation struct {
	id, summary  string
	body, answer content
	idempotent   bool
}

func operations() map[string]operation {
	nothing, anything, count, health := asJSON[done](), asJSON[value.Value](), asJSON[show.Count](), asJSON[map[string]string]()
	records, position := asFile("application/json", "application/x-ndjson", "text/csv"), asJSON[consumerPosition]()
	const waiting = "Wait until an app has nothing left to do but timers; 409 if blocked grains or dead letters remain"
	type newToken struct {
		Name        string       `json:"name"`
		Rights      []auth.Right `json:"rights"`
		Apps        []string     `json:"apps"`
		Certificate bool         `json:"certificate,omitempty"`
		Expires     int64        `json:"expires,omitempty"`
	}
	return map[string]operation{
		"GET /{$}":                   {id: "console", summary: "The web console", answer: asFile("text/html")},
		"GET /console/{file}":        {id: "consoleFile", summary: "A file of the web console", answer: asFile("*/*")},
		"GET /openapi.json":          {id: "openAPI", summary: "This description", answer: anything},
		"GET /healthz":               {id: "health", summary: "Whether the process serves", answer: health},
		"GET /readyz":                {id: "readiness", summary: "Whether this node can serve its apps", answer: health},
		"GET /metrics":               {id: "metrics", summary: "This node's Prometheus metrics", answer: asFile("text/plain")},
		"GET /debug/pprof/{profile}": {id: "profile", summary: "A Go profile of this node", answer: asFile("*/*")},

		"GET /v1/tokens":           {id: "listTokens", summary: "List the tokens", answer: asJSON[page[auth.Token, string]]()},
		"POST /v1/tokens":          {id: "createToken", summary: "Make a token", body: asJSON[newToken](), answer: asJSON[api.NewToken]()},
		"DELETE /v1/tokens/{name}": {id: "revokeToken", summary: "Revoke a token", answer: nothing},

		"GET /v1/cluster":                 {id: "clusterStatus", summary: "List the nodes and the shards", answer: asJSON[api.Cluster]()},
		"DELETE /v1/cluster/nodes/{node}": {id: "removeNode", summary: "Take a node out of the cluster", answer: nothing},
		"GET /v1/backup":                  {id: "backup", summary: "Stream a consistent copy of the server or the cluster", answer: asFile("application/octet-stream")},

		"GET /v1/apps": {id: "listApps", summary: "List the apps", answer: asJSON[page[api.App, string]]()},
		"POST /v1/apps": {
			id: "deploy", summary: "Deploy app.yaml, or a form of it and each plugin's binary",
			body: asFile("application/yaml", "multipart/form-data"), answer: asJSON[api.App](),
		},
		"GET " + appPath:                  {id: "describeApp", summary: "Describe an app", answer: asJSON[api.App]()},
		"DELETE " + appPath:               {id: "removeApp", summary: "Delete an app and its data", answer: nothing},
		"GET " + appPath + "/status":      {id: "status", summary: "An app's lag, blocked grains and handlers' metrics", answer: asJSON[show.Status]()},
		"GET " + appPath + "/activity":    {id: "activity", summary: "An app's graph, with the counts of all nodes", answer: asJSON[activity]()},
		"GET " + appPath + "/wait":        {id: "wait", summary: waiting, answer: asJSON[show.Remains]()},
		"POST " + appPath + "/wait":       {id: "waitByPost", summary: waiting, answer: asJSON[show.Remains]()},
		"GET " + appPath + "/dead":        {id: "listDead", summary: "List dead letters", answer: asJSON[page[show.DeadLetter, string]]()},
		"POST " + appPath + "/dead/retry": {id: "retryDead", summary: "Put dead letters back in their mailboxes", answer: count},
		"POST " + appPath + "/dead/drop":  {id: "dropDead", summary: "Delete dead letters", answer: count},

		"POST " + topicPath + "/events":              {id: "append", summary: "Append records, all or none", body: records, answer: asJSON[api.Appended](), idempotent: true},
		"GET " + topicPath + "/events":               {id: "read", summary: "Stream a topic's events", answer: asLines[show.Event]()},
		"GET " + topicPath + "/consumers/{consumer}": {id: "position", summary: "Read a consumer's position", answer: position},
		"PUT " + topicPath + "/consumers/{consumer}": {id: "commitPosition", summary: "Move a consumer's position", body: position, answer: position},

		"GET " + tablePath + "/grains":  {id: "scan", summary: "List grains in key order", answer: asJSON[page[show.Entry, value.Value]]()},
		"POST " + tablePath + "/grains": {id: "load", summary: "Write grains from records", body: records, answer: count, idempotent: true},
		"GET " + tablePath + "/changes": {
			id: "watch", summary: "Stream the grains, and then their changes",
			answer: anyOf("application/x-ndjson", schemaOf[show.Entry](), schemaOf[listing]()),
		},
		"GET " + grainPath: {
			id: "get", summary: "Read a grain's value, an entry of a map, or a page of a map or a list",
			answer: anyOf("application/json", schemaOf[show.Entry](), schemaOf[page[show.Entry, value.Value]](), schemaOf[page[api.Item, int64]]()),
		},
		"PUT " + grainPath:                        {id: "put", summary: "Set a grain's value, or an entry of a map", body: anything, answer: nothing, idempotent: true},
		"DELETE " + grainPath:                     {id: "delete", summary: "Delete a grain, or an entry of a map", answer: nothing, idempotent: true},
		"POST " + grainPath + "/actions/{action}": {id: "invoke", summary: "Run an action, and get its reply", body: anything, answer: anything, idempotent: true},
		"POST " + grainPath + "/set-aside":        {id: "setAside", summary: "Make a dead letter of the message that blocks a grain", answer: nothing},
		"POST " + grainPath + "/retry":            {id: "retryGrain", summary: "Cut a blocked grain's back-off short", answer: nothing},
		"GET " + grainPath + "/parts":             {id: "listParts", summary: "List a grain's lists, maps and timers", answer: asJSON[page[part, string]]()},

		"GET " + appPath + "/queries/{query}/events": {id: "find", summary: "Stream the events in a query's windows", answer: asLines[show.Found]()},
	}
}

// parameter is a string, unless it names another JSON type. An array is given by repeating it.
type parameter struct{ kind, text string }

var pathParameters = map[string]string{
	"key":     "The grain's key. A bytes key is base64.",
	"name":    "The token's name.",
	"node":    "The node's id or address.",
	"profile": "profile, trace, heap, allocs or goroutine.",
}

var queryParameters = map[string]parameter{
	"after":         {"", "Begin after the event with this position."},
	"allow_dead":    {"boolean", "Succeed even if there are dead letters."},
	"consumer":      {"", "Begin at this consumer's position."},
	"debug":         {"integer", "1 or 2 for text."},
	"drop":          {"array", "What this deploy may remove, with its data."},
	"filter":        {"", "A SiddhiQL condition on the query's input."},
	"follow":        {"boolean", "Wait for new events."},
	"format":        {"", "jsonl, json or csv."},
	"from":          {"", "The next of an earlier page, a key or a list's index. For a topic: oldest, now, a time, or an age such as 10m."},
	"header":        {"array", "A header of the events or the call, as NAME=VALUE."},
	"id":            {"array", "A dead letter. With none, all are meant."},
	"id_field":      {"", "The field that holds an idempotency key."},
	"key":           {"", "The key of every record, or of the one grain or partition meant. It replaces a - in the path."},
	"key_field":     {"", "The field that holds the key."},
	"limit":         {"integer", "The most items to answer with."},
	"list":          {"", "The name of a list."},
	"map":           {"", "The name of a map."},
	"map_key":       {"", "The key of an entry of that map."},
	"map_key_field": {"", "The field that holds an entry's key."},
	"prefix":        {"", "Only the keys that begin with this."},
	"seconds":       {"integer", "How long to record a CPU profile or a trace."},
	"skip":          {"integer", "Pass over this many events."},
	"timeout":       {"", "Give up after this long, such as 5s."},
	"to":            {"", "Only the keys before this."},
	"value_field":   {"", "The field that holds the value."},
}
