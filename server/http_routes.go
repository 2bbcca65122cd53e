package server

import "github.com/grainmill/grainmill/internal/auth"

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
