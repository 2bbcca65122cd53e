package siddhiql

import (
	"errors"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/limit"
)

var spellings = []struct{ text, want string }{
	{"FROM S INSERT INTO T;", "from S select * insert into T"},
	{"from S#window.time(1 min 30 SEC) -- why\r\n /* a\nb */ select * insert All Events into T",
		"from S#window.time(90000L) select * insert all events into T"},
	{"from S[a>1]#[b<=-2.5f]#window.unique:length(ip,3)[c!='x'] as s select s.a, min(min) as `as` group by a, s.b having not a is null insert expired events into #T",
		"from S[a > 1][b <= -2.5f]#window.unique:length(ip, 3)[c != 'x'] as s select s.a, min(min) as `as` group by a, s.b having not a is null insert expired events into #T"},
	{"from S select (a+b)*c-(d-e)%2 as x, ((a*b))+-c as y insert current events into T",
		"from S select (a + b) * c - (d - e) % 2 as x, a * b + - c as y insert into T"},
	{"from S[(a or b) and not (c == TRUE) or d is not null] insert into T",
		"from S[(a or b) and not c == true or not d is null] select * insert into T"},
	{`from S select 2147483648 as a, -9223372036854775808L as b, 1e3 as c, "it's" as d, """a "b" 'c'""" as e, count(*) as f insert into T`,
		`from S select 2147483648L as a, -9223372036854775808L as b, 1000d as c, "it's" as d, """a "b" 'c'""" as e, count() as f insert into T`},
	{"from S -- a line may end in CR alone\rselect a insert into T", "from S select a insert into T"},
	{"\ufefffrom `my-topic`#unique:deduplicate(ip, 2days) select events, stream, température insert into T",
		"from `my-topic`#window.unique:deduplicate(ip, 172800000L) select events, stream, température insert into T"},
}

func TestQueryHasOneSpelling(t *testing.T) {
	for _, c := range spellings {
		q, err := ParseQuery(c.text)
		if err != nil {
			t.Errorf("%s: %v", c.text, err)
		} else if q.String() != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.text, q, c.want)
		}
	}
}

var mistakes = []struct{ text, want string }{
	{"from S select a,\n  from insert into T", `line 2, column 3: unexpected "from"; expected an expression`},
	{"from S select a", `line 1, column 16: unexpected end of the text; expected "insert"`},
	{"from S selct a insert into T", `line 1, column 8: unexpected "selct"; expected "insert"`},
	{"from S[a > ] insert into T", `line 1, column 12: unexpected "]"; expected an expression`},
	{"from S[a = 1] insert into T", `line 1, column 10: unexpected "="; write ==`},
	{"from S[a == null] insert into T", `column 13: unexpected "null"; write "is null"`},
	{"from S[a == 'x] insert into T", "column 13: this string is not closed"},
	{"from S[a == ‘x’] insert into T", "column 13: this is a typographic quote"},
	{"from S /* insert into T", "column 8: this comment is not closed"},
	{"from S#window.time(5 parsec) insert into T", `column 20: "5 parsec" is not a time`},
	{"from S#window.time(1.5 sec) insert into T", "whole numbers"},
	{"from S#window.length(1)#window.length(2) insert into T", "column 32: a query has one window"},
	{"from S#log('x') insert into T", "stream functions such as #log are not supported"},
	{"from S select 99999999999999999999 as a insert into T", "out of range for a long"},
	{"from A#window.length(1) as a join B on a.x == B.x insert into T", "column 30: joins are not supported"},
	{"from A left outer join B on A.x == B.x insert into T", "joins are not supported"},
	{"from every e1=A -> e2=B insert into T", "patterns and sequences are not supported"},
	{"from e1=A, e2=B insert into T", "patterns and sequences are not supported"},
	{"from every (e1=A) -> e2=B insert into T", "patterns and sequences are not supported"},
	{"define table T (a int);", "line 1, column 1: tables are not supported"},
	{"from S[a in T] insert into U", "tables are not supported"},
	{"from S select a update or insert into T on T.a == a", "tables are not supported"},
	{"from S delete T on T.a == a", "tables are not supported"},
	{"define window W (a int) length(5);", "named windows are not supported"},
	{"define trigger T at every 5 sec;", "triggers are not supported"},
	{"from S select a order by a insert into T", "order by is not supported"},
	{"from S select a limit 3 insert into T", "limit and offset are not supported"},
	{"from S select a output last every 5 sec insert into T", "output rate limiting is not supported"},
	{"partition with (a > 1 as 'big' of S) begin from S insert into T; end", "Range partitions are not supported"},
	{"define stream S (a integer);", `column 20: unknown type "integer"`},
	{"define stream S (a int, a long);", `column 25: there are two fields named "a"`},
	{"@info(name='q')", "@info must be followed by"},
	{"from S[" + strings.Repeat("(", 5000), "levels of parentheses"},
	{"from S[" + strings.Repeat("not ", 5000), "at most 2000 operators"},
	{strings.Repeat(" ", limit.Query+1), "the limit is"},
}

func TestMistakesAreExplained(t *testing.T) {
	for _, c := range mistakes {
		if _, err := ParseFile(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.70s:\n got %v\nwant %s", c.text, err, c.want)
		}
	}
}

const wholeFile = `@App:name("plant") @app:playback
@sink(type='grpc', sink.id = '1', retries=3, @map(type='json', @payload("""{"a":"{{a}}"}""")))
define stream S (a String, n LONG);
CREATE SINK Out WITH (type='log', map.type="json") (a string);
partition with (a of S, b of R) begin
  @info(name = 'first') from S insert into #Mid;
  from #Mid select a insert into Out
end;
from S select a insert into Out`

func TestFile(t *testing.T) {
	f, err := ParseFile(wholeFile)
	if err != nil {
		t.Fatal(err)
	}
	if len(f.Annotations) != 2 || len(f.Streams) != 2 || len(f.Queries) != 3 {
		t.Fatalf("got %+v", f)
	}
	sink, created, first := f.Streams[0].Annotations[0], f.Streams[1].Annotations[0], f.Queries[0]
	for _, c := range [][2]string{
		{f.Annotations[0].Name + " " + f.Annotations[0].Elements[0].Value, "App:name plant"},
		{f.Streams[0].Schema.String(), "a string, n long"},
		{sink.Elements[1].Key + "=" + sink.Elements[1].Value + " " + sink.Elements[2].Value, "sink.id=1 3"},
		{sink.Nested[0].Nested[0].Elements[0].Value, `{"a":"{{a}}"}`},
		{created.Name + " " + created.Elements[1].Key, "sink map.type"},
		{first.Partition.Keys[1].Field.Text + " " + first.Annotations[0].Elements[0].Value, "b first"},
		{wholeFile[first.Offset:first.Into.End], "from S insert into #Mid"},
		{wholeFile[first.Into.Offset:first.Into.End], "#Mid"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
	if f.Queries[1].Partition != first.Partition || f.Queries[2].Partition != nil {
		t.Error("the queries are in the wrong partitions")
	}
}

// FuzzParse checks that any text gives a tree or an error with a place, and that a query's one spelling
// parses back to itself.
func FuzzParse(f *testing.F) {
	f.Add(wholeFile)
	for _, c := range append(spellings, mistakes[:len(mistakes)-3]...) {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, err := ParseFile(text)
		if err != nil {
			if e, ok := errors.AsType[*Error](err); !ok || e.Line < 1 || e.Column < 1 || e.Offset > len(text) {
				t.Fatalf("an error with no place: %v", err)
			}
			return
		}
		for _, q := range file.Queries {
			again, err := ParseQuery(q.String())
			if err != nil || again.String() != q.String() {
				t.Fatalf("%s\nparses as %v, %v", q, again, err)
			}
		}
	})
}
