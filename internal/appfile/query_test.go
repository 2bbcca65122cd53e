package appfile_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/testbed"
)

// withActions returns an app whose first action begins on line 11.
func withActions(actions string) string {
	return `app_name: a
topics:
  - {topic_name: in, key_name: k, schema: "k string, n int, x double, t long"}
  - {topic_name: raw}
  - {topic_name: out, key_name: k, key_type: long, schema: k long}
tables:
  - table_name: t
    action_handlers:
    - type: window
      actions:
` + actions
}

func TestQueryMistakes(t *testing.T) {
	plain := func(query string) string { // the query begins in column 16
		return "      - action_name: q\n        partition_by: k\n        query: " + query + "\n"
	}
	for _, c := range [][2]string{
		{plain("from in[y > 1] insert into o"), `f:13:24: there is no field "y" in (k string,`},
		{plain(`"from in[k > 1] insert into o"`), `f:13:27: cannot compare a string with an int`},
		{plain("|\n          from in\n\n            select sum(k) as s\n          insert into o"), "f:16:20: sum takes a number, not a string"},
		{plain(">\n          from in select k\n          insert into"), `f:15:22: unexpected end of the text; expected a name`},
		{plain("from in select n + 1 insert into o"), "this column needs a name"},
		{plain("from in select k, k insert into o"), `two fields named "k"`},
		{plain("from in select median(x) as m insert into o"), "there is no function median"},
		{plain("from in select sum(max(x)) as m insert into o"), "one inside no other"},
		{plain("from in#window.longth(1) insert into o"), "f:13:31: there is no window longth"},
		{plain("from in#window.unique:last(k) insert into o"), "there is no window unique:last"},
		{plain("from in#window.length(0) insert into o"), "f:13:38: the length of length must be a whole number above zero"},
		{plain("from in#window.length(1, 2) insert into o"), "f:13:41: length does not take this argument"},
		{plain("from in#window.timeLength(1 sec) insert into o"), "timeLength needs another argument: its length"},
		{plain("from in#window.externalTime(x, 1 sec) insert into o"), "must be a field of type long"},
		{plain("from in#window.sort(2, x, 'up') insert into o"), "'asc' or 'desc'"},
		{plain("from in#window.session(1 sec, k, 1 sec) insert into o"), "give the topic a time_field"},
		{plain("from in#window.cron('* * * * *') insert into o"), "write six fields"},
		{plain("from in#window.cron('0 0 0 30 2 ?') insert into o"), "that date never comes"},
		{plain("from in#window.cron('0 0 0 ? * 0') insert into o"), "weekdays are 1 to 7"},
		{plain("from nowhere insert into o"), `f:13:21: app a has no topic "nowhere"`},
		{plain("from raw insert into o"), "topic raw has no schema"},
		{plain("from in insert into in"), "queries cannot form a loop"},
		{plain("from in select x as k insert into out"), "k is a double; write convert(..., 'long')"},
		{plain("from in select t as k, n insert into out"), "it has no field n"},
		{"      - {action_name: q, query: from in select count() as n insert into o}", "f:11: a query with a window or an aggregate needs partition_by"},
		{"      - {action_name: q, partition_by: z, query: from in insert into o}", `f:11: cannot partition by z: there is no field "z"`},
		{"      - {action_name: q, query: from in insert into o, subscriptions: []}", "a query's `from` is its subscription"},
	} {
		_, err := appfile.Parse("f", []byte(withActions(c[0])))
		if err == nil || !strings.Contains(err.Error(), c[1]) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s\n got %v\nwant %s", c[0], err, c[1])
		}
	}
}

func TestEventTimeMistakes(t *testing.T) {
	for topic, want := range map[string]string{
		"time_field: t":                   "time_field needs a schema",
		"schema: t int, time_field: t":    "time_field t is an int",
		"schema: t long, time_field: u":   `there is no field "u"`,
		"schema: t long, max_lateness: 1": "max_lateness needs a time_field",
		"schema: t text":                  `unknown type "text"`,
	} {
		if _, err := appfile.Parse("f", []byte("app_name: a\ntopics: [{topic_name: in, "+topic+"}]")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", topic, err, want)
		}
	}
}

const siddhiFile = `/* The plan. */
@Plan:name('Door log') @App:description("Who came in")
@Import('doors:1.0.0')
define stream In (door string, n long);

partition with (door of In) begin
    @info(name = 'latest', start = 'oldest')
    from In#window.length(2)  
    select sum(n) as total
    insert into #Sums;

    from #Sums[total > 1] insert into Out;
end;
`

const siddhiAsYAML = `app_name: Door_log
description: Who came in
topics:
  # @Import(doors:1.0.0)
  - topic_name: In
    schema: door string, n long
  - topic_name: _Sums
    key_name: (partition)
tables:
  - table_name: queries
    action_handlers:
      - type: window
        actions:
          - action_name: latest
            partition_by: door
            start: oldest
            query: |-
              from In#window.length(2)
              select sum(n) as total
              insert into _Sums
          - action_name: Sums_to_Out
            partition_by: (partition)
            query: from _Sums[total > 1] insert into Out
`

func TestImport(t *testing.T) {
	for _, source := range []string{siddhiFile, "\ufeff" + strings.ReplaceAll(siddhiFile, "\n", "\r\n")} {
		path := filepath.Join(t.TempDir(), "doors.siddhi")
		if err := os.WriteFile(path, []byte(source), 0o600); err != nil {
			t.Fatal(err)
		}
		imported := testbed.Must(appfile.Import(path))
		if string(imported) != siddhiAsYAML {
			t.Errorf("got\n%s", imported)
		}
		if direct, viaYAML := testbed.Must(load(path)), testbed.Must(appfile.Parse("app.yaml", imported)); !reflect.DeepEqual(direct, viaYAML) {
			t.Errorf("the file and its import differ:\n%+v\n%+v", direct, viaYAML)
		}
	}
}

func TestSiddhiMistakes(t *testing.T) {
	for _, c := range [][3]string{
		{"sum(n)", "sum(m)", `f.siddhi:9:16: there is no field "m"`},
		{"total > 1", "total > 'x'", "f.siddhi:12:22: cannot compare a long with a string"},
		{"door of In", "room of In", "f.siddhi:6: cannot partition by room"},
		{"door of In", "door of Other", "f.siddhi:8:10: the partition does not say how to divide In"},
		{"end;", "end; from #Sums insert into X", "exists only inside a partition"},
		{"@Import", "@Store", "f.siddhi:3:1: @Store is not supported"},
		{"end;", "end; define stream In (x int)", "stream In is defined on line 4 with other fields"},
	} {
		if _, err := appfile.Parse("f.siddhi", []byte(strings.Replace(siddhiFile, c[0], c[1], 1))); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s:\n got %v\nwant %s", c[1], err, c[2])
		}
	}
}
