package expr_test

import (
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/expr"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/siddhiql"
	"github.com/grainmill/grainmill/internal/value"
)

// evaluate returns an expression's type and value on one fixed row, or its error.
func evaluate(t *testing.T, text string) string {
	fields, _ := schema.Parse("i int, l long, f float, d double, s string, b bool, o object, nothing int, unknown bool")
	env := expr.Env{In: make(schema.Row, len(fields)), Time: 5, Now: 9}
	payload := `{"i":7,"l":9007199254740993,"f":0.1,"d":2.5,"s":"12","b":true,"o":3.5,"nothing":null,"unknown":null}`
	if err := fields.Decode(value.FromValidJSON(payload), env.In); err != nil {
		t.Fatal(err)
	}
	tree, err := siddhiql.ParseExpr(text)
	if err != nil {
		t.Fatal(err)
	}
	x, err := (&expr.Scope{Streams: []string{"S"}, In: fields}).Compile(tree)
	if err != nil {
		return err.Error()
	}
	return x.Type.String() + " " + string(x.Type.AppendJSON(nil, x.Eval(&env)))
}

func TestValues(t *testing.T) {
	for text, want := range map[string]string{
		"1 + S.i * 2 - -i": "int 22", "i / 2": "int 3", "-i % 4": "int -3", "i / 2.0": "double 3.5", "d % 1": "double 0.5",
		"l + 1": "long 9007199254740994", "l > 9007199254740992L": "bool true", "f * 3": "float 0.3", "f * l": "float 900719940000000",
		"i / 0": "int null", "d / 0": "double null", "i % 0": "int null", "i + nothing": "int null",
		"i * 1000000000": "int null", "l * l": "long null", "9223372036854775807L + 1": "long null",
		"-9223372036854775808L - 1": "long null", "-9223372036854775808L / -1": "long null", "1e308 * 10": "double null",
		"nothing == nothing": "bool false", "nothing != 1": "bool true", "nothing < 1": "bool false", "not (nothing < 1)": "bool true",
		"i <= 7 and i >= 7 and not i != 7 and not i < 7": "bool true", "unknown or b": "bool true", "not unknown": "bool true",
		"s == '12' and b == true": "bool true", "nothing is null": "bool true", "i is null": "bool false",
		"ifThenElse(i > 5, i, d)": "double 7", "ifThenElse(unknown, 'a', 'b')": `string "b"`,
		"coalesce(nothing, nothing, l)": "long 9007199254740993", "default(nothing, 3)": "int 3",
		"maximum(i, d, nothing)": "double 7", "minimum(nothing, i, 3)": "int 3",
		"convert(s, 'long')": "long 12", "convert('x', 'int')": "int null", "convert(d, 'int')": "int 2", "convert(l, 'int')": "int null",
		"convert(f, 'string')": `string "0.1"`, "convert(d * 2, 'string')": `string "5.0"`, "convert(b, 'double')": "double 1",
		"convert(1, 'bool')": "bool true", "convert(1e300, 'long')": "long null", "cast(o, 'double') * 2": "double 7",
		"eventTimestamp() + 1 sec": "long 1005", "currentTimeMillis()": "long 9",
	} {
		if got := evaluate(t, text); got != want {
			t.Errorf("%s = %s, want %s", text, got, want)
		}
	}
}

func TestTypeErrors(t *testing.T) {
	for text, want := range map[string]string{
		"i + s":               "column 3: + takes numbers, not a string",
		"s == 1":              "column 3: cannot compare a string with an int",
		"s < 'b'":             "has only == and !=",
		"b and i":             "column 7: i is an int, but a condition is needed",
		"1 + amout":           `column 5: there is no field "amout" in (i int,`,
		"T.i":                 "does not read T",
		"ifThenElse(b, 1, s)": "column 18: ifThenElse needs values of one type",
		"ifThenElse(i, 1, 2)": "starts with a condition",
		"default(i)":          "write default(a, fallback)",
		"convert(i, s)":       "a type's name in quotes",
		"convert(i, 'text')":  `unknown type "text"`,
		"maximum(s, s)":       "takes numbers",
		"sum(i)":              "aggregates belong in select and having",
	} {
		if got := evaluate(t, text); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
