package schema_test

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		" a String,`b, c` LONG ,\n d-e bool": "a string, `b, c` long, `d-e` bool",
		"a":                                  `"a" is not a name and a type`,
		"a int b int":                        `"a int b int" is not a name and a type`,
		"a text":                             `field "a": unknown type "text"`,
		"a int, a int":                       `there are two fields named "a"`,
		"":                                   "a schema needs at least one field",
	} {
		s, err := schema.Parse(text)
		got := s.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestDecode(t *testing.T) {
	for _, c := range [][3]string{
		{"n long", `{"n":9223372036854775807}`, `{"n":9223372036854775807}`},
		{"n long", `{"n":9007199254740993.0}`, `{"n":9007199254740993}`},
		{"n long", `{"n":-1.25e3}`, `{"n":-1250}`},
		{"n long", `{"n":9223372036854775808}`, `field "n": 9223372036854775808 is out of range for a long`},
		{"n long", `{"n":1.5}`, `field "n": 1.5 is not a long`},
		{"n long", `{"n":"1"}`, `field "n": "1" is not a long`},
		{"n int", `{"n":2147483648}`, `field "n": 2147483648 is out of range for an int`},
		{"x float, y double", `{"y":150,"x":0.1}`, `{"x":0.1,"y":150}`},
		{"x float", `{"x":1e39}`, `field "x": 1e39 is out of range for a float`},
		{"x double", `{"x":1e999}`, `field "x": 1e999 is out of range for a double`},
		{"s string, b bool", `{ "extra": {"s":1}, "\u0073" : "a\"\n", "b": false }`, `{"s":"a\"\n","b":false}`},
		{"s string", `{"s":7}`, `field "s": 7 is not a string`},
		{"b bool", `{"b":1}`, `field "b": 1 is not a bool`},
		{"o object, s string", `{"o":[1,{"a":2}],"s":null}`, `{"o":[1,{"a":2}],"s":null}`},
		{"a int, b int", `{"a":1}`, `field "b" is missing; write null if it has no value`},
		{"amount int", `{"amout":1}`, `field "amount" is missing; the event has "amout", which is not in the schema`},
		{"a int", `{"a":1,"a":2}`, `field "a" appears twice`},
		{"a int", `[1]`, `the payload must be a JSON object with the fields (a int), not [1]`},
	} {
		s, _ := schema.Parse(c[0])
		row := make(schema.Row, len(s))
		err := s.Decode(value.FromValidJSON(c[1]), row)
		got := string(s.Encoder()(nil, row))
		if err != nil {
			got = err.Error()
		}
		if got != c[2] {
			t.Errorf("%s:\n got %s\nwant %s", c[1], got, c[2])
		}
	}
}

// An extra member takes an object off the short way through Decode, and must change nothing else.
func TestExtraMemberChangesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	space := func() string { return pick("", "", " ", "\r\n\t") }
	fitted := 0
	for range 20_000 {
		types := []string{"string", "int", "long", "float", "double", "bool", "object"}
		s, _ := schema.Parse("a " + pick(types...) + ", b " + pick(types...))
		var members []string
		for _, name := range strings.Fields(pick("a b", "a b", "a b", "b a", "a", "a b b", `\u0061 b`)) {
			cell := pick("null", "true", "false", "0", "-7", "2147483648", "1.5", "1E3", "1e999", `""`, `"a,}"`, `"\""`, `"\\"`, `{"b":1}`, "[]")
			members = append(members, space()+`"`+name+`"`+space()+":"+space()+cell+space())
		}
		text := strings.Join(members, ",") + "}"
		got, want := make(schema.Row, 2), make(schema.Row, 2)
		err, wantErr := s.Decode(value.FromValidJSON("{"+text), got), s.Decode(value.FromValidJSON(`{"z":0,`+text), want)
		if (err == nil) != (wantErr == nil) || err == nil && !slices.Equal(got, want) {
			t.Fatalf("(%s) reads {%s as %v, %v; want %v, %v", s, text, got, err, want, wantErr)
		} else if err == nil {
			fitted++
		}
	}
	if fitted < 1000 {
		t.Errorf("only %d objects fit", fitted)
	}
}

func TestFromText(t *testing.T) {
	for _, c := range []struct {
		t          schema.Type
		text, want string
	}{
		{schema.Long, " +007 ", "7"}, {schema.Long, "", "null"}, {schema.Double, "1.5E3", "1500"}, {schema.Bool, "TRUE", "true"},
		{schema.String, " 1 ", `" 1 "`}, {schema.Double, "NaN", "NaN is not a double"}, {schema.Double, "1,5", "1,5 is not a double"},
		{schema.Double, "0x1p2", `"0x1p2" is not a double`}, {schema.Long, "e5", "e5 is not a long"},
	} {
		v, err := c.t.FromText(c.text)
		got := v.String()
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%q as %s: got %s, want %s", c.text, c.t, got, c.want)
		}
	}
}

func TestTime(t *testing.T) {
	for _, text := range []string{"2027-01-02T03:04:00Z", "2027-01-02 03:04:00.000", "2027-01-02T04:04:00+01:00", "2027-01-02 03:04"} {
		if ms, err := schema.Time(value.Text(text)); ms != 1798859040000 {
			t.Errorf("%s: got %d, %v", text, ms, err)
		}
	}
	for _, v := range []value.Value{{}, value.Text("01/02/2027"), value.Int(1798859040000000)} {
		if _, err := schema.Time(v); err == nil {
			t.Errorf("%s passed as a time", v)
		}
	}
}

func TestOrderOfKeys(t *testing.T) {
	text := rapid.StringOf(rapid.SampledFrom([]rune{0, 'a', 'é', 0xD7FF, 0xE000, 0xFFFF, 0x10000, 0x10FFFF}))
	rapid.Check(t, func(t *rapid.T) {
		check := func(a, b value.Value, want int) {
			if got := bytes.Compare(schema.AppendOrder(nil, a), schema.AppendOrder(nil, b)); got != want {
				t.Fatalf("%s and %s compare as %d", a, b, got)
			}
		}
		a, b := text.Draw(t, "a"), text.Draw(t, "b")
		check(value.Text(a), value.Text(b), slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b))))
		m, n := rapid.Int64().Draw(t, "m"), rapid.Int64().Draw(t, "n")
		check(value.Int(m), value.Int(n), cmp.Compare(m, n))
		x, y := rapid.Float64().Draw(t, "x"), rapid.Float64().Draw(t, "y")
		check(value.Float(x), value.Float(y), cmp.Compare(x, y))
		if back := schema.Double.FromRank(schema.Rank(value.Float(x))).Float(); back != x {
			t.Fatalf("%v came back as %v", x, back)
		}
	})
}
