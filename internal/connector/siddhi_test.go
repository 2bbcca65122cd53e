package connector_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/server"
)

// These tests have the shapes of the examples in Siddhi's documentation.

const (
	fields  = "name string, count int, total long, ok bool, low float, high double"
	letters = "a string, b int, c long, d bool, e float, f double"
	filled  = "name='a', count='b', total='c', ok='d', low='e', high='f'"
	picked  = "a='name', b='count', c='total', d='ok', e='low', f='high'"

	byName   = `{"name":"x","count":-3,"total":9007199254740993,"ok":true,"low":0.1,"high":2.5}`
	byLetter = `{"a":"x","b":-3,"c":9007199254740993,"d":true,"e":0.1,"f":2.5}`
	onWire   = `{"count":-3,"high":2.5,"low":0.1,"name":"x","ok":true,"total":"9007199254740993"}`
	verdict  = `{"Total":"9007199254740993","count":-3,"high":2.5,"low":0.1,"name":"x","ok":true}`
	tagged   = `{"count":1,"map":{"k":"v"},"name":"x"}`
)

func TestPublish(t *testing.T) {
	t.Parallel()
	const (
		define = "@sink(type='grpc', publisher.url = 'grpc://%%s/%s', @map(%s)) define stream Out (%s);"
		create = "CREATE SINK Out WITH (type='grpc', publisher.url = 'grpc://%%s/%s', %s) (%s);"
	)
	for _, c := range []struct{ form, url, mapping, fields, in, path, want string }{
		{define, "org.wso2.grpc.EventService/consume", "type='json'", "note String, n double", `{"note":"a\"b","n":150}`, consume, `{"event":{"note":"a\"b","n":150.0}}`},
		{define, "org.wso2.grpc.EventService/consume", "type='text'", "note string, n double", `{"note":"a","n":1}`, consume, "note:\"a\",\nn:1.0"},
		{define, "EventService/consume", "type='xml'", "note string", `{"note":"a<b"}`, consume, "<events><event><note>a&lt;b</note></event></events>"},
		{define, "com.example.plant.Gauge/send", "type='protobuf'", fields, byName, "/Gauge/send", onWire},
		{define, "com.example.plant.Gauge/send", "type='protobuf', @payload(" + filled + ")", letters, byLetter, "/Gauge/send", onWire},
		{define, "com.example.plant.Gauge/tag", "type='protobuf'", "name string, count int, map object", tagged, "/Gauge/tag", tagged},
		{define, "com.example.plant.Feed/pour", "type='protobuf'", fields, byName, "/Feed/pour", onWire},
		{create, "org.gdn.grpc.EventService/consume", "map.type='JSON'", "note String", `{"note":"a"}`, consume, `{"event":{"note":"a"}}`},
		{create, "org.gdn.grpc.Gauge/send", "map.type='protobuf'", fields, byName, "/Gauge/send", onWire},
		{create, "org.gdn.grpc.Gauge/tag", "map.type='protobuf'", "name string, count int,map object", tagged, "/Gauge/tag", tagged},
		{create, "org.gdn.grpc.Gauge/send", `map.type='protobuf', map.payload="` + filled + `"`, letters, byLetter, "/Gauge/send", onWire},
		{create, "org.gdn.grpc.test.Feed/pour", "map.type='protobuf'", fields, byName, "/Feed/pour", onWire},
	} {
		t.Run(c.url, func(t *testing.T) {
			p := new(peer).start(t)
			b := run(t, fmt.Sprintf(c.form, c.url, c.mapping, c.fields), p.addr)
			b.append("Out", c.in, c.in, c.in)
			b.wait()
			got := p.messages()
			if c.path == consume {
				got = p.messages("payload")
			}
			equal(t, got, c.want, c.want, c.want)
			equal(t, []string{p.all()[0].path}, c.path)
		})
	}
}

func TestHeadersFromAField(t *testing.T) {
	t.Parallel()
	p := new(peer).start(t)
	b := run(t, `CREATE SINK Out WITH (type='grpc', map.type='JSON', publisher.url='grpc://%s/org.gdn.grpc.EventService/consume',
		headers='{{headers}}', metadata="'Plant:{{note}}'", map.payload='{{note}}') (note String, headers String);`, p.addr)
	b.append("Out", `{"note":"{\"a\":\n1}","headers":"'stream.id:In', 'Url:x:y,z'"}`)
	b.wait()
	equal(t, p.messages("payload"), "{\"a\":\n1}")
	equal(t, p.messages("headers", "stream.id"), "In")
	equal(t, p.messages("headers", "Url"), "x:y,z")
	equal(t, p.all()[0].md.Get("plant"), `{"a":%0A1}`)
}

func TestCallOut(t *testing.T) {
	t.Parallel()
	const own = "com.example.plant.Gauge/check"
	for _, c := range []struct{ url, out, back, fields, into, in string }{
		{"EventService/process", "type='json'", "type='json'", "note String", "Back", `{"note":"a"}`},
		{own, "type='protobuf'", "type='protobuf'", fields, "Out", byName}, // into the stream of its requests
		{own, "type='protobuf', @payload(" + filled + ")", "type='protobuf', @attributes(" + picked + ")", letters, "Back", byLetter},
	} {
		t.Run(c.url, func(t *testing.T) {
			p := &peer{answer: echo}
			if c.url == own {
				p.answer = func(r received) (string, error) { equal(t, []string{r.message}, onWire); return verdict, nil }
			}
			b := run(t, `
				@sink(type='grpc-call', publisher.url='grpc://%s/%s', sink.id= '1', @map(%s))
				define stream Out (%s);
				@source(type='grpc-call-response', receiver.url='grpc://localhost:1/%[2]s', sink.id= '1', @map(%[5]s))
				define stream %s (%[4]s);`, p.start(t).addr, c.url, c.out, c.fields, c.back, c.into)
			b.append("Out", c.in)
			b.wait()
			got := b.read(c.into)
			if c.into == "Out" {
				got = got[1:]
			}
			if equal(t, got, c.in); len(p.all()) != 1 {
				t.Errorf("%d calls", len(p.all()))
			}
		})
	}
}

func TestReceive(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ url, mapping, fields, path, message, want string }{
		{"org.wso2.grpc.EventService/consume", "type='json'", "note String", consume, event(`[{"event":{"note":"a"}}]`, "stream.id", "In"), `{"note":"a"}`},
		{"com.example.plant.Gauge/send", "type='protobuf'", fields, "/Gauge/send", onWire, byName},
		{"com.example.plant.Gauge/send", "type='protobuf', @attributes(" + picked + ")", letters, "/Gauge/send", onWire, byLetter},
		{"org.wso2.grpc.Feed/pour", "type='protobuf'", fields, "/Feed/pour", onWire, byName},
	} {
		t.Run(c.url, func(t *testing.T) {
			addr := testbed.FreeAddr(t)
			b := run(t, "@source(type='grpc', receiver.url='grpc://%s/%s', @map(%s)) define stream In (%s);",
				strings.Replace(addr, "127.0.0.1", "localhost", 1), c.url, c.mapping, c.fields)
			if source := dial(t, addr); methodAt(c.path).IsStreamingClient() {
				check(t, source.fail(c.path, c.message, c.message))
			} else {
				check(t, source.fail(c.path, c.message))
				check(t, source.fail(c.path, c.message))
			}
			equal(t, b.read("In"), c.want, c.want)
		})
	}
}

func TestServe(t *testing.T) {
	t.Parallel()
	addr := testbed.FreeAddr(t)
	b := run(t, `
		@source(type='grpc-service', receiver.url='grpc://%s/org.wso2.grpc.EventService/process', source.id='1', service.timeout='100000',
			@map(type='json', @attributes(messageId='trp:messageId', note='note')))
		define stream Asked (messageId String, note String);
		@sink(type='grpc-service-response', source.id='1', message.id='{{messageId}}', @map(type='json'))
		define stream Told (messageId String, note String);
		from Asked select * insert into Between;
		from Between[note != 'quiet'] select * insert into Told;

		@source(type='grpc-service', receiver.url='grpc://%[1]s/com.example.plant.Gauge/check', source.id='2',
			@map(type='protobuf', @attributes(messageId='trp:message.id', %s)))
		define stream Measured (%s, messageId string);
		@sink(type='grpc-service-response', publisher.url='grpc://%[1]s/com.example.plant.Gauge/check', source.id='2', message.id='{{messageId}}',
			@map(type='protobuf', @payload(%[4]s)))
		define stream Judged (%[3]s, messageId string);
		from Measured select * insert into Judged;

		@source(type='grpc-service', receiver.url='grpc://%[1]s/com.example.plant.Gauge/tag', source.id='3', service.timeout='50', @map(type='protobuf'))
		define stream Unheard (name string);
		@sink(type='grpc-service-response', source.id='3', @map(type='protobuf'))
		define stream Silent (name string);`, addr, picked, letters, filled)
	source := dial(t, addr)
	equal(t, []string{testbed.Must(source.call("/Gauge/check", onWire))}, verdict)
	hasCode(t, source.fail("/Gauge/tag", tagged), codes.DeadlineExceeded)

	answers := make(chan [2]string)
	for i := range 20 {
		go func() {
			note := fmt.Sprint("n", i)
			answer, err := source.call(process, event(`{"event":{"note":"`+note+`"}}`, "stream.id", "Asked", "message.id", "mine"))
			if err == nil {
				answer = member(member(answer, "payload"), "event", "note")
			}
			answers <- [2]string{note, answer}
		}()
	}
	for range 20 {
		pair := <-answers
		equal(t, pair[1:], pair[0])
	}
	again := event(`{"note":"twice"}`, "stream.id", "Asked", "idempotency-key", "k")
	equal(t, []string{testbed.Must(source.call(process, again))}, testbed.Must(dial(t, b.Addr()).call(process, again)))
	if asked := b.read("Asked"); len(asked) != 21 {
		t.Errorf("%d requests were stored", len(asked))
	}
}

const bakery = `
@App:name("app")
@App:description("Asks the integrator about ovens that run hot")

@source(type = 'http', receiver.url='http://%s/Ovens', basic.auth.enabled='false', @map(type='json'))
define stream Ovens(oven string, degrees double);

@sink(
    type='grpc-call',
    publisher.url = 'grpc://%s/org.wso2.grpc.EventService/process/heatSeq',
    sink.id= '1', headers='Content-Type:json',
    @map(type='json', @payload("""{"oven":"{{ oven }}","mean":{{ mean }}}"""))
)
@sink(type='log')
define stream Hot (oven string, mean double);

@source(type='grpc-call-response', sink.id= '1', @map(type='json'))
define stream Answers (oven string, mean double);

@sink(type='log', prefix='answered: ')
define stream Logged (oven string, mean double);

@info(name = 'Means')
from Ovens#window.timeBatch(50 millisec) select avg(degrees) as mean, oven group by oven insert into Means;
from Means[mean > 200] select oven, mean insert into Hot;
from Answers select * insert into Logged;
`

func TestFromHTTPThroughACallToTheLog(t *testing.T) {
	t.Parallel()
	for _, imported := range []bool{false, true} {
		p, addr := (&peer{answer: echo}).start(t), testbed.FreeAddr(t)
		text := fmt.Sprintf(bakery, addr, p.addr)
		if imported {
			text = string(testbed.Must(appfile.Import(testbed.WriteFile(t, "bakery.siddhi", text))))
		}
		b := run(t, "%s", text)
		post(t, "http://"+addr+"/Ovens", `[{"event":{"oven":"cool","degrees":20}},{"event":{"oven":"the \"big\" one","degrees":230}}]`, http.StatusOK)
		testbed.Eventually(t, "the logged response", func() bool { return strings.Contains(b.log.String(), "answered: ") })
		equal(t, p.messages("payload"), `{"oven":"the \"big\" one","mean":230.0}`)
		equal(t, p.messages("headers", "sequence"), "heatSeq")
		equal(t, p.messages("headers", "Content-Type"), "json")
		equal(t, b.read("Logged"), `{"oven":"the \"big\" one","mean":230}`)
		contains(t, b.log.String(), "Hot_log: ", "230.0")
	}
}

func TestMistakes(t *testing.T) {
	t.Parallel()
	b := start(t, server.Config{})
	sink := func(options string) string {
		return "@sink(type='grpc', publisher.url='grpc://127.0.0.1:1/EventService/consume', " + options + ") define stream S (a string);"
	}
	own := func(method, mapping, fields string) string {
		return "@sink(type='grpc', publisher.url='grpc://127.0.0.1:1/" + method + "', @map(" + mapping + ")) define stream S (" + fields + ");"
	}
	const topics = "topics: [{topic_name: t, schema: a string}]\n"
	for text, want := range map[string]string{
		sink("colour='red'"):                                               "does not take colour",
		sink("enable.retry='perhaps'"):                                     "write true or false",
		sink("on.error='log'"):                                             "always waits",
		sink("keystore.algorithm='DES'"):                                   "PKIX",
		sink("tls.store.type='JKS', truststore.file='t.jks'"):              "keytool -importkeystore -srckeystore t.jks",
		sink("mutual.auth.enabled='true'"):                                 "needs a keystore.file",
		sink("enable.ssl='false', truststore.file='ca'"):                   "other options ask for TLS",
		sink("truststore.file='testdata/none.pem'"):                        "none.pem",
		sink("headers='message.id:1'"):                                     "lose the call",
		sink("headers='a:{{b}}'"):                                          `no field "b"`,
		sink("headers='a:${CONNECTOR_UNSET}'"):                             "CONNECTOR_UNSET} is not set",
		sink("metadata='a b:c'"):                                           "cannot name a header",
		sink(`@map(type='json', @payload('{"a": {{a}}'))`):                 "not JSON",
		sink("@map(type='xml', @payload('<a><![CDATA[{{a}}]]></a>'))"):     "cannot be escaped",
		sink("@map(type='protobuf')"):                                      "a gRPC service of your own",
		own("Gauge/tag", "type='protobuf', @payload("+filled+")", letters): `Tagged has no field "high"`,
		own("Gauge/send", "type='protobuf'", "name int"):                   "name is an int, and Reading.name is string",
		own("Gauge/send", "type='json'", "name string"):                    "takes protobuf",
		own("Gauge/sned", "", "name string"):                               "it has send, check, tag",
		own("Gage/send", "", "name string"):                                "write one of Feed, Gauge",
		own("Feed/follow", "", "name string"):                              "streams its responses",

		"@sink(type='grpc-call', sink.id='1', publisher.url='grpc://h:1/seq') define stream S (a int);":           "nothing handles the responses",
		"@source(type='grpc-call-response', sink.id='1') define stream S (a int);":                                "no grpc-call has sink.id '1'",
		"@source(type='http', receiver.url='http://h', @map(type='text', regex.A='x')) define stream S (a int);":  "no patterns",
		"@source(type='kafka') define stream S (a int);":                                                          "the types are grpc,",
		"@source(type='grpc', receiver.url='grpc://localhost:1/x', threadpool.size='4') define stream S (a int);": "no pool of threads",
		"@source(type='grpc', receiver.url='grpc://0.0.0.0:1/EventService/consume') define stream S (a int);":     "allow.anonymous",

		topics + "sinks: [{sink_name: s, type: grpc, topic_name: t, url: 'grpc://localhost/x'}]":                          "a port from 1",
		topics + "sinks: [{sink_name: s, type: grpc, topic_name: t, url: 'grpc://h:1/Gauge/send'}]":                       "no .proto file describes",
		topics + "sinks: [{sink_name: s, type: log, topic_name: t, url: x}]":                                              `unknown key "url" in a sink of type log`,
		topics + "sinks: [{sink_name: s, type: log, topic_name: u}]":                                                      "not declared",
		topics + "sinks: [{sink_name: s, type: log, topic_name: t, map: {payload: {{a}} }}]":                              "put it in quotes",
		topics + "sinks: [{sink_name: s, type: http, topic_name: t, url: 'http://h', tls: true}]":                         "write https://",
		topics + "sinks: [{sink_name: s, type: grpc-service-response, topic_name: t, source_name: x}]":                    "no source",
		topics + "sources: [{source_name: s, type: http, topic_name: t, url: 'http://:80/x'}]":                            "http://HOST:PORT",
		topics + "sources: [{source_name: s, type: grpc, topic_name: t, allow_anonymous: true}]":                          "needs a url",
		topics + "sources: [{source_name: s, type: grpc-service, topic_name: t, url: 'grpc://h:1/EventService/consume'}]": "name a unary method",
		topics + "protos: [missing.proto]":                                                                                "missing.proto",
		topics + "protos: [../bed_test.go]":                                                                               "not a descriptor set",
	} {
		contains(t, b.deploy("%s", text), want)
	}
	if apps := testbed.Must(b.client.Apps(b.ctx)); len(apps) > 0 {
		t.Error("an app was deployed")
	}
}
