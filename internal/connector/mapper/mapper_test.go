package mapper_test

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"pgregory.net/rapid"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/connector/mapper"
	"github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/value"
)

var everything = func() protoreflect.MessageDescriptor {
	descriptors, _, err := service.Compile("testdata", []string{"everything.proto"})
	return testbed.Must(testbed.Must(service.Load(testbed.Must(descriptors, err))).FindDescriptorByName("Everything")).(protoreflect.MessageDescriptor)
}()

func spec(fields string, m app.Mapping) mapper.Spec {
	s := mapper.Spec{Mapping: m}
	if m.Format == app.Protobuf {
		s.Message = everything
	}
	if fields != "" {
		s.Schema = testbed.Must(schema.Parse(fields))
	}
	return s
}

var origin = mapper.Origin{Property: func(name string) (string, bool) { return "7", name == "seven" }}

// decode returns the payloads with a space between them, or the error.
func decode(s mapper.Spec, message string) string {
	var payloads []string
	d, err := mapper.NewDecoder(s)
	if err == nil {
		err = d.Decode(message, origin, func(v value.Value) error { payloads = append(payloads, v.String()); return nil })
	}
	if err != nil {
		return "error: " + err.Error()
	}
	return strings.Join(payloads, " ")
}

func encode(s mapper.Spec, payload string) string {
	var b []byte
	e, err := mapper.Read(s.Schema, testbed.Must(value.ParseJSON(payload)))
	if write, buildErr := mapper.NewEncoder(s); buildErr != nil {
		err = buildErr
	} else if err == nil {
		b, err = write(e)
	}
	if err != nil {
		return "error: " + err.Error()
	}
	return string(b)
}

func expect(t *testing.T, input, got, want string) {
	t.Helper()
	if cause, fails := strings.CutPrefix(want, "error: "); got != want && (!fails || !strings.HasPrefix(got, "error: ") || !strings.Contains(got, cause)) {
		t.Errorf("%.200s\n got %s\nwant %s", input, got, want)
	}
}

const (
	two = "s string, n double"
	row = `{"s":"a","n":1.5}`
)

type paths = map[string]string

var readings = []struct {
	fields  string
	mapping app.Mapping
	cases   map[string]string
}{
	{two, app.Mapping{Format: app.JSON}, map[string]string{
		row: row, `{"event":` + row + `}`: row, "\uFEFF [" + row + `,{"event":` + row + "}]\r\n": row + " " + row, row + "\r\n\r\n" + row: row + " " + row,
		`{"n":"1.5","s":"a"}`: row, `{"s":7,"n":"undefined","x":[1]}`: `{"s":"7","n":null,"x":[1]}`, "[]": "",
		`{"s":"a"}`: `error: "n" is missing`, `{"s":"a","n":""}`: "error: not a double", `{"s":{},"n":1}`: "error: not a string", `{"s":"a","n":true}`: "error: not a double",
		`{"s":"a","n":1,"n":2}`: "error: twice", `{"s":"a","n":1e999}`: "error: out of range", "7": "error: must be a JSON object", "[null]": "error: null",
		"": "error: empty", "{\"s\":\"\xe9\"}": "error: UTF-8", row + "\n{": "error: line 2", strings.Repeat("[", 5000): "error: nested deeper",
	}},
	{"", app.Mapping{Format: app.JSON}, map[string]string{`{"event":{"a":1}}`: `{"a":1}`, `{"event":{"a":1},"b":2}`: `{"event":{"a":1},"b":2}`, `["x",2]`: `"x" 2`}},
	{"event object", app.Mapping{Format: app.JSON}, map[string]string{`{"event":{"a":1}}`: `{"event":{"a":1}}`, `{"event":{"event":1}}`: `{"event":1}`}},
	{two, app.Mapping{Format: app.JSON, AllowMissing: true}, map[string]string{`{"s":"a"}`: `{"s":"a","n":null}`}},
	{two + ", p int", app.Mapping{Format: app.JSON, Enclosing: "$.all", Attributes: paths{"s": "$['a.b'][1].c", "p": "trp:seven"}}, map[string]string{
		`{"all":[{"a.b":[0,{"c":"a"}],"n":2}]}`: `{"s":"a","n":2,"p":7}`, `{}`: "error: nothing at $.all",
	}},
	{two, app.Mapping{Format: app.JSON, Attributes: paths{"s": "trp:eight"}}, map[string]string{row: "error: no trp:eight"}},
	{two, app.Mapping{Format: app.JSON, Attributes: paths{"s": "$.a[*]"}}, map[string]string{row: "error: wildcards"}},
	{two, app.Mapping{Format: app.Text}, map[string]string{
		"s:\"a\",\nn:1.5": row, "n : 1.5,\r\ns: 'a'\r\n~~~~~~~~~~\r\ns:\"x:\"y\",z\",\nn:null\n": row + ` {"s":"x:\"y\",z","n":null}`,
		`s:"a"`: `error: "n" is missing`, "s:\"a\",\nn:1,5": "error: not a double", "hello": "error: name:value",
	}},
	{"", app.Mapping{Format: app.Text}, map[string]string{"a: b": `"a: b"`}},
	{two, app.Mapping{Format: app.XML}, map[string]string{
		"<?xml version='1.0'?>\n<events>\n <event><s>a</s> <n> 1.5 </n></event><event><s>&lt;<![CDATA[&]]></s><n xsi:nil=\"true\"/></event></events>": row + ` {"s":"<&","n":null}`,
		`<e:Body xmlns:e="x"><events><event><s>a</s><n>1.5</n></event></events></e:Body>`:                                                             row,
		"<event><s>a</s><n>1.5</n></event>": row, "<event><s>a</s></event>": `error: "n" is missing`, "<event><s>a</s><s>b</s><n>1</n></event>": "error: not a string",
		"<a>": "error: invalid XML", "<a/><a/>": "error: one root", `<!DOCTYPE a [<!ENTITY x "y">]><a>&x;</a>`: "error: invalid XML", strings.Repeat("<a>", 5000): "error: nested deeper",
	}},
	{two + ", u string", app.Mapping{Format: app.XML, Enclosing: "//stock", Attributes: paths{"s": "@id", "n": "price/net", "u": "price/net/@unit"}}, map[string]string{
		`<r><stock><item id="a"><price><net unit="EUR">1.5</net></price></item></stock></r>`: `{"s":"a","n":1.5,"u":"EUR"}`,
	}},
}

func TestDecode(t *testing.T) {
	for _, r := range readings {
		for message, want := range r.cases {
			expect(t, message, decode(spec(r.fields, r.mapping), message), want)
		}
	}
}

func TestEncode(t *testing.T) {
	const whole = `{"s":"a\"<\n","n":150}`
	for _, c := range []struct {
		fields   string
		mapping  app.Mapping
		in, want string
	}{
		{two, app.Mapping{Format: app.JSON}, whole, `{"event":{"s":"a\"<\n","n":150.0}}`},
		{"f float, d double, l long", app.Mapping{Format: app.JSON, Bare: true, Enclosing: "$.a.b"}, `{"f":0.1,"d":1e21,"l":null}`, `{"a":{"b":{"f":0.1,"d":1e+21,"l":null}}}`},
		{"", app.Mapping{Format: app.JSON}, `[1]`, `[1]`},
		{two, app.Mapping{Format: app.JSON, Template: `{"a":"\"{{ s }}","b":{{s}},"c":[{{n}}],"d":"{{n}}"}`}, whole, `{"a":"\"a\"<\n","b":"a\"<\n","c":[150.0],"d":"150.0"}`},
		{two, app.Mapping{Format: app.JSON, Template: `{"a":"\{{s}}"}`}, whole, "error: not JSON"},
		{two, app.Mapping{Format: app.JSON, Template: `{"a":1{{n}}}`}, whole, "error: not JSON"},
		{"", app.Mapping{Format: app.JSON, Template: `[{{a}},{{b}}]`}, `{"a":null}`, `error: "b": the event does not have it`},
		{two, app.Mapping{Format: app.Text}, `{"s":"a\",\nn:1","n":2}`, "error: separator"},
		{two, app.Mapping{Format: app.Text}, `{"s":null,"n":2}`, "s:null,\nn:2.0"},
		{two, app.Mapping{Format: app.Text, Template: "${{n}} for {{s}}"}, row, "$1.5 for a"},
		{two, app.Mapping{Format: app.XML, Enclosing: "<a><b>"}, whole, "<a><b><event><s>a&#34;&lt;&#xA;</s><n>150.0</n></event></b></a>"},
		{two, app.Mapping{Format: app.XML}, `{"s":"\u0001","n":1}`, "error: control character"},
		{"", app.Mapping{Format: app.XML}, `{"a><b":1}`, "error: cannot name"},
		{two, app.Mapping{Format: app.XML, Template: "<{{s}}/>"}, row, "error: not XML"},
		{two, app.Mapping{Format: app.XML, Template: "<a><!-- {{s}} --></a>"}, row, "error: cannot be escaped"},
		{"i32 long", app.Mapping{Format: app.Protobuf}, `{"i32":5000000000}`, "error: does not fit"},
		{"colour string", app.Mapping{Format: app.Protobuf}, `{"colour":"PINK"}`, "error: PINK"},
	} {
		expect(t, c.in, encode(spec(c.fields, c.mapping), c.in), c.want)
	}
}

const (
	fullText = `text: "é" flag: true data: "\x00\xff" i32: -1 i64: -9223372036854775808 u32: 4294967295 u64: 18446744073709551615 s32: -2 s64: -3
		f32: 4 f64: 5 sf32: -6 sf64: -7 single: 0.1 wide: -inf colour: BLUE colours: [RED, BLUE] by_id: {key: 2 value: {unit_name: "b"}}
		by_id: {key: 1 value: {}} part: {unit_name: "a" sizes: [1, 2]} parts: [{}] at: {seconds: 1} right: 0`
	fullJSON = `{"text":"é","flag":true,"data":"AP8=","i32":-1,"i64":-9223372036854775808,"u32":4294967295,"u64":18446744073709551615,"s32":-2,"s64":-3,` +
		`"f32":4,"f64":5,"sf32":-6,"sf64":-7,"single":0.1,"wide":"-Infinity","colour":"BLUE","colours":["RED","BLUE"],` +
		`"by_id":{"1":{"unit_name":"","sizes":[]},"2":{"unit_name":"b","sizes":[]}},"part":{"unit_name":"a","sizes":[1,2]},` +
		`"parts":[{"unit_name":"","sizes":[]}],"at":"1970-01-01T00:00:01Z","left":null,"right":0}`
)

func protobufOf(text string) string {
	m := dynamicpb.NewMessage(everything)
	return string(testbed.Must(proto.MarshalOptions{Deterministic: true}.Marshal(testbed.Must(m, prototext.Unmarshal([]byte(text), m)))))
}

func TestProtobuf(t *testing.T) {
	plain, full := app.Mapping{Format: app.Protobuf}, protobufOf(fullText)
	expect(t, "every type", decode(spec("", plain), full), fullJSON)
	expect(t, fullJSON, encode(spec("", plain), fullJSON), full)

	picked := app.Mapping{Format: app.Protobuf, Attributes: paths{"unit": "part.unitName", "size": "part.sizes[1]", "big": "u64"}}
	expect(t, "picked", decode(spec("unit string, size int, big string, colour int, byId object", picked), protobufOf(`part: {unit_name: "a" sizes: [1, 2]} u64: 18446744073709551615 colour: BLUE`)),
		`{"unit":"a","size":2,"big":"18446744073709551615","colour":2,"byId":{}}`)
	whole := decode(spec("", app.Mapping{Format: app.Protobuf, Attributes: paths{"n": "wide"}}), protobufOf("wide: 150"))
	expect(t, "a double without a schema", encode(spec("", app.Mapping{Format: app.JSON}), whole), `{"event":{"n":150.0}}`)
	expect(t, "too large", decode(spec("u64 long", plain), full), "error: out of range")
	expect(t, "a key twice", decode(spec("", plain), "\x92\x01\x04\x08\x01\x0a\x00"), "error: not a Everything")
	expect(t, "cut off", decode(spec("", plain), full[:len(full)-1]), "error: not a Everything")

	filled := app.Mapping{Format: app.Protobuf, Fields: paths{"part.unit_name": "a", "part.sizes": "b", "colour": "c"}}
	expect(t, "filled", encode(spec("a string, b object, c int", filled), `{"a":"x","b":[3],"c":1}`), protobufOf(`part: {unit_name: "x" sizes: 3} colour: RED`))
}

// Whatever a text holds, the standard library's parsers find exactly that text, in the one place meant for it.
func TestTextStaysText(t *testing.T) {
	pieces := rapid.SampledFrom([]string{`"`, "'", `\`, "<", ">", "&", "]]>", "\n", "\r", ",", ":", "}", "{{n}}", "~~~~~~~~~~", "null", "é", " ", "n"})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "text"), "")
		payload := `{"s":` + value.Text(text).String() + `,"n":1.5}`
		var members map[string]string
		written := encode(spec(two, app.Mapping{Format: app.JSON, Template: `{"a":"{{s}}","b":{{s}}}`}), payload)
		if err := json.Unmarshal([]byte(written), &members); err != nil || len(members) != 2 || members["a"] != text || members["b"] != text {
			t.Fatalf("%s: %v", written, err)
		}
		var element struct {
			A    string `xml:"a,attr"`
			Text string `xml:",chardata"`
		}
		written = encode(spec(two, app.Mapping{Format: app.XML, Template: `<e a='{{s}}'>{{s}}</e>`}), payload)
		if err := xml.Unmarshal([]byte(written), &element); err != nil || element.A != text || element.Text != text {
			t.Fatalf("%s: %v", written, err)
		}
		for _, format := range []app.Format{app.JSON, app.XML, app.Text} {
			s := spec(two, app.Mapping{Format: format})
			written := encode(s, payload)
			if refused := format == app.Text && strings.Contains(written, "separator"); !refused && decode(s, written) != payload {
				t.Fatalf("%s came back from %q as %s", payload, written, decode(s, written))
			}
		}
	})
}

// Whatever a decoder emits is valid JSON that fits the schema, since sources do not check it again.
func FuzzDecode(f *testing.F) {
	var specs []mapper.Spec
	for i, r := range readings {
		for message := range r.cases {
			f.Add(uint8(i), message[:min(len(message), 300)])
		}
		specs = append(specs, spec(r.fields, r.mapping))
	}
	for _, s := range []mapper.Spec{spec("", app.Mapping{Format: app.Protobuf}), spec("TEXT string, wide double, part object", app.Mapping{Format: app.Protobuf}), spec("", app.Mapping{Format: app.XML})} {
		f.Add(uint8(len(specs)), protobufOf(fullText))
		specs = append(specs, s)
	}
	f.Fuzz(func(t *testing.T, which uint8, message string) {
		s := specs[int(which)%len(specs)]
		d, err := mapper.NewDecoder(s)
		if err != nil {
			return
		}
		_ = d.Decode(message, origin, func(v value.Value) error {
			_, err := value.ParseJSON(v.String())
			if err == nil && s.Schema != nil {
				err = s.Schema.Check(v)
			}
			if err != nil {
				t.Fatal(fmt.Errorf("%s: %w", v, err))
			}
			return nil
		})
	})
}
