package records_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/records"
	"github.com/grainmill/grainmill/internal/schema"
)

var (
	auto  = records.Options{}
	lines = records.Options{Format: records.JSONLines}
	array = records.Options{Format: records.JSON}
	table = records.Options{Format: records.CSV}
	byID  = records.Options{Required: []string{"id"}, Optional: []string{"name"}}
)

func readAll(r io.Reader, options records.Options) (all []records.Record, err error) {
	for reader := records.NewReader(r, options); ; {
		record, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return all, err
		}
		all = append(all, record)
	}
}

// transcript gives each record as line:JSON, and then the error.
func transcript(r io.Reader, options records.Options) string {
	all, err := readAll(r, options)
	var parts []string
	for _, record := range all {
		parts = append(parts, fmt.Sprintf("%d:%s", record.Line, record.Value))
	}
	if err != nil {
		parts = append(parts, "! "+err.Error())
	}
	return strings.Join(parts, " ")
}

type example struct {
	options    records.Options
	file, want string // of an error, want need give only the beginning
}

// check reads each file as written, byte by byte, and as other systems save it.
func check(t *testing.T, examples []example) {
	t.Helper()
	for _, e := range examples {
		crlf := strings.ReplaceAll(e.file, "\n", "\r\n")
		forms := map[string]io.Reader{
			"plain":     strings.NewReader(e.file),
			"CRLF, BOM": iotest.OneByteReader(strings.NewReader("\ufeff" + crlf)),
		}
		if !strings.Contains(e.want, "UTF-8") {
			utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(e.file)
			forms["UTF-16"] = strings.NewReader(utf16)
		}
		for form, r := range forms {
			got := transcript(r, e.options)
			if got != e.want && (!strings.Contains(e.want, "! ") || !strings.HasPrefix(got, e.want)) {
				t.Errorf("%q (%s)\ngot  %s\nwant %s", e.file, form, got, e.want)
			}
		}
	}
}

func TestJSON(t *testing.T) {
	check(t, []example{
		{auto, "", ""},
		{auto, " \n\n", ""},
		{auto, "[]", ""},
		{auto, "{\"a\":1}\n\n  \n{\"a\": \"b c\"}", `1:{"a":1} 4:{"a":"b c"}`},
		{auto, "{\"a\":1}\r{\"a\":2}\r", `1:{"a":1} 2:{"a":2}`},
		{auto, "{\n \"a\": [1,\n2]\n}\n{\n \"a\": \"}\\\"\"\n}", `1:{"a":[1,2]} 5:{"a":"}\""}`},
		{auto, "[\n {\"a\":1},\n [2], null,\n\"x\", 7,\n]\n", `2:{"a":1} 3:[2] 3:null 4:"x" 4:7`},
		{auto, "\"word\"\n12345678901234567890123\ntrue\n-1.5", `1:"word" 2:12345678901234567890123 3:true 4:-1.5`},
		{lines, "[1,2]\n[3]\n", `1:[1,2] 2:[3]`},
		{lines, "[\n{\"a\":1}\n]", `2:{"a":1}`},
		{array, "[1,2]\n[3]\n", `1:1 1:2 2:3`},
		{array, "{\"a\":1}\n[3]", `1:{"a":1} 2:[3]`},

		{auto, "[1,2]\n[3]\n", "! line 2: more follows a JSON array"},
		{lines, "[1,2\n[3]\n", "! line 1: invalid JSON: the record that begins here breaks on line 2"},
		{auto, "{}\n{\"a\":1\n{\"a\":2}\n", "1:{} ! line 2: invalid JSON: the record that begins here breaks on line 3"},
		{auto, "{}\n{\"a\":\"b\n{}", "1:{} ! line 2: invalid JSON: invalid character"},
		{auto, "{}\n{\"a\":", "1:{} ! line 2: invalid JSON: the record is never finished"},
		{auto, "{},\n{}", "1:{} ! line 1: invalid JSON: a comma between records"},
		{auto, "[{}\n{}]", "1:{} ! line 2: invalid JSON: a comma or ]"},
		{auto, "[{},\n{}", "1:{} 2:{} ! line 2: invalid JSON: the array of line 1 is never closed"},
		{auto, "[1,,2]", "1:1 ! line 1: invalid JSON: invalid character ','"},
		{auto, "{\"a\":NaN}", "! line 1: invalid JSON: invalid character 'N'"},
		{auto, "{}\n{\"a\":\"caf\xe9\"}", "1:{} ! line 2: this is not UTF-8"},
		{auto, "{\x00}\x00", "! line 1: this is not UTF-8"},
		{auto, "not json", `! line 1: "not json" is neither JSON nor the header of a table`},
		{auto, "hello, world", `! line 1: "hello, world" is neither`},
		{table, "{\"a\":1,\"b\":2}\n{\"a\":1,\"b\":2}", "! line 1: this is JSON"},
	})
}

func TestCSV(t *testing.T) {
	const rows = `%d:{"id":"007","name":"é"} %d:{"id":"2","name":""}`
	at := func(first, second int) string { return fmt.Sprintf(rows, first, second) }
	for _, options := range []records.Options{auto, table, byID} {
		check(t, []example{
			{options, "id,name\n007,é\n2,", at(2, 3)},
			{options, "id,name\r007,é\r2,\r", at(2, 3)},
			{options, "\nid;name;\n007;é;\n \n;;\n2;;\n;;\n", at(3, 6)},
			{options, "id\tname\n007\té\n2\t\n", at(2, 3)},
			{options, " id , name \n007 , \"é\" \n\"2\",\"\"", at(2, 3)},
			{options, "\"id\";\"name\"\n\"007\";\"é\"\n\"2\";\"\"", at(2, 3)},
			{options, "sep=:\nid:name\n007:é\n2:", at(3, 4)},
			{options, "Report\nid,name\n007,é\n2,", at(3, 4)},
			{options, "Report,\nMarch,\n,\nid,name\n007,é\n2,", at(5, 6)},
			{options, "# made today\n# by us\nid,name\n007,é\n2,", at(4, 5)},
			{options, "Report, March\nid;name\n007;é\n2;", at(3, 4)},

			{options, "id,name\n1,a,b\n2,c\n3,d", "! line 2: the header on line 1 has 2 columns, but this row has 3"},
			{options, "id,name\n1\nid,name\n3,d", "! line 2: the header on line 1 has 2 columns, but this row has 1"},
			{options, "id,name\n1,\"a\n2,b", "! line 2: a quote is never closed"},
			{options, "id,name\n1,\"a\"b", "! line 2: cell 2 goes on after its closing quote"},
			{options, "id,name\nid,name", "! line 2: this row repeats the header"},
			{options, "id,name,n\nTOTAL:,,3", "! line 2: this row looks like a total"},
			{options, "id,name\nTotal,oil", `2:{"id":"Total","name":"oil"}`},
			{options, "id,a,a\n1,2,3", `! line 1: columns 2 and 3 are both named "a"`},
			{options, ",id,name\n0,1,a", `! line 2: column 1 holds "0" but has no name`},
			{options, "id,name\n1,caf\xe9", "! line 2: this is not UTF-8"},
		})
	}
	check(t, []example{
		{table, "a,b\n", ""},
		{table, "a\n1\n2", `2:{"a":"1"} 3:{"a":"2"}`},
		{table, "a,b\n\" x\n\"\"y\"\", \",5\" disk\n1,2", `2:{"a":" x\n\"y\", ","b":"5\" disk"} 4:{"a":"1","b":"2"}`},
		{table, "a;price, net\nx;1\ny;2,5", `2:{"a":"x","price, net":"1"} 3:{"a":"y","price, net":"2,5"}`},
		{table, "a,b;c\n1,2;3", "! line 1: the separator could be ',' or ';'"},
		{table, "a;b\nx;1,5;y\nz;2,5\nw;3,5", "! line 2: the header on line 1 has 2 columns"},
		{table, "Sales\nMarch\nNorth\na;b\n1;2", `2:{"Sales":"March"} 3:{"Sales":"North"} ! line 4: the header on line 1 has 1 column,`},
		{table, "Sales\na,b\nx\n\nc,d\ne,f", "! line 2: the header on line 1 has 1 column,"},
		{table, "1,a\n2,b", `! line 1: "1" is a number, so this row looks like data`},
		{table, "name\nBob\nSmith, J\nJones, K", `2:{"name":"Bob"} ! line 3: the header on line 1 has 1 column,`},
		{byID, "ID,Name,Other\n1,a,b", `2:{"id":"1","name":"a","Other":"b"}`},
		{byID, "ID,id\n1,2", `2:{"ID":"1","id":"2"}`},
		{byID, "\"id\"\n\"1\"", `2:{"id":"1"}`},
		{byID, "id\n1,a", "! line 2: the header on line 1 has 1 column,"},
		{byID, "Made,today\nBy,us\nid,2024\n1,5", `4:{"id":"1","2024":"5"}`},
		{byID, "a;b\n1;2", `! line 1: the header has no column "id"; it has "a, b"`},
	})
}

func TestTypedCells(t *testing.T) {
	typed := func(typ schema.Type) records.Options {
		return records.Options{Format: records.CSV, Types: map[string]schema.Type{"v": typ}}
	}
	check(t, []example{
		{typed(schema.Long), "k,V\n1,9007199254740993\n2,\n3,+12.0", `2:{"k":"1","v":9007199254740993} 3:{"k":"2","v":null} 4:{"k":"3","v":12}`},
		{typed(schema.Long), "v\n1.000", `! line 2: field "v": "1.000" is not a whole number`},
		{typed(schema.Int), "v\n2147483648", `! line 2: field "v": "2147483648" is not a whole number that fits 32 bits`},
		{typed(schema.Bool), "v\nTRUE\n0\nmaybe", `2:{"v":true} 3:{"v":false} ! line 4: field "v": "maybe" is not a bool`},
		{typed(schema.Float), "v\n0.1\n1e39", `2:{"v":0.1} ! line 3: field "v": "1e39" is not a number`},
		{typed(schema.Double), "v\n1.234\n-.5e1\nNaN", `2:{"v":1.234} 3:{"v":-5} ! line 4: field "v": "NaN" is not a number`},
		{typed(schema.Double), "v\n\"1,234\"", `! line 2: field "v": "1,234" could have a decimal mark or a thousands mark`},
		{typed(schema.Double), "v;\n1.234;", `! line 2: field "v": "1.234" could have`},
		{typed(schema.Double), "sep=;\nv\n12,5\n1,234\n1.234", `3:{"v":12.5} 4:{"v":1.234} ! line 5: field "v": "1.234" could have`},
	})
}

// endless repeats one byte, and counts what was taken.
type endless struct {
	c     byte
	taken int
}

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = e.c
	}
	e.taken += len(p)
	return len(p), nil
}

func TestEndlessRecordIsRefused(t *testing.T) {
	for _, e := range []struct {
		start string
		c     byte
		want  string
	}{
		{"{}\n{\"a\":\"", 'x', "line 2: the record is over the limit"},
		{"{}\n", '1', "line 2: the record is over the limit"},
		{"{}\n{\"a\":", '[', "line 2: the record is over the limit"},
		{"{}\n{\"a\":1\n", '{', "line 2: invalid JSON: the record that begins here breaks on line 3"},
		{"a,b\n1,2\n3,", 'x', "line 3: the record is over the limit"},
		{"a,b\n1,2\n3,\"", '\n', "line 3: the record is over the limit"},
		{"a,b\n1,2\n", ',', "line 3: the row has more than 16384 cells"},
		{"", 'x', "line 1: the record is over the limit"},
	} {
		rest := &endless{c: e.c}
		_, err := readAll(io.MultiReader(strings.NewReader(e.start), rest), auto)
		if fault.ClassOf(err) != fault.Invalid || !strings.HasPrefix(err.Error(), e.want) || rest.taken > limit.Value+1<<20 {
			t.Errorf("%q: after %d bytes got %v, want %s", e.start, rest.taken, err, e.want)
		}
	}
}

func TestLimitsAreExact(t *testing.T) {
	sized := func(n int) string { return `{"a":"` + strings.Repeat("x", n-8) + `"}` }
	nested := func(n int) string { return strings.Repeat("[", n) + `"[\"["` + strings.Repeat("]", n) }
	for want, files := range map[string][2]string{
		"line 2: the record is 8388609 bytes": {sized(limit.Value), sized(limit.Value + 1)},
		"line 2: the JSON is nested deeper":   {nested(limit.Depth), nested(limit.Depth + 1)},
	} {
		all, err := readAll(strings.NewReader(files[0]+"\n"+files[1]), lines)
		if len(all) != 1 || err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %d records and %v, want 1 and %s", len(all), err, want)
		}
	}
}

func TestWrongSeparatorDoesNotSpoilALargeFile(t *testing.T) {
	row := "2;" + strings.Repeat("x", 1<<20) + "\n"
	all, err := readAll(strings.NewReader("id;a,\"b\n"+strings.Repeat(row, 9)), byID)
	if len(all) != 9 || err != nil {
		t.Errorf("got %d records and %v", len(all), err)
	}
}

func TestFailedReadGivesNoHalfRecord(t *testing.T) {
	for _, file := range []string{"10\n11\n12", "a,b\n1,2\n3,4\n5,6"} {
		all, err := readAll(io.MultiReader(strings.NewReader(file), iotest.ErrReader(io.ErrUnexpectedEOF)), auto)
		if len(all) != 2 || !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%q: got %v and %v", file, all, err)
		}
	}
}

// A reader that waited for more would hang here, as it would on `tail -f`.
func TestRecordIsNotHeldBack(t *testing.T) {
	for _, file := range []string{"{\"a\":\"1\",\"b\":\"2\"}\n", "a,b\n1,2\n"} {
		r, w := io.Pipe()
		go io.WriteString(w, file) //nolint:errcheck // a failed write shows as a failed read
		record, err := records.NewReader(r, auto).Next()
		if err != nil || record.Value.String() != `{"a":"1","b":"2"}` {
			t.Errorf("%q: got %v and %v", file, record, err)
		}
		w.Close()
	}
}

func TestFormatNames(t *testing.T) {
	flag, err := records.ParseFormat("NDJSON")
	got := []records.Format{
		flag, records.FormatOfFile("a.b/C.CSV"), records.FormatOfFile("-"),
		records.FormatOfContentType("Application/JSON; charset=utf-8"), records.FormatOfContentType("text/plain"),
	}
	if want := []records.Format{records.JSONLines, records.CSV, records.Auto, records.JSON, records.Auto}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
	if _, err := records.ParseFormat("xml"); fault.ClassOf(err) != fault.Invalid {
		t.Errorf("xml gave %v", err)
	}
}
