package records_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"maps"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/records"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
)

func FuzzReader(f *testing.F) {
	for i, seed := range []string{
		"{\"a\": [1, \"\\\"\"]}\n2", "[1,2]\r\n[3]", "[{}, \"a\" ,null]", "Title\n\nID;n\n\"a\"\"\r\n\";1,5\n",
		"sep=|\nid|n\n1|2", "\xff\xfe{\x00}\x00", "id,n\n1,2", "a\tb\n\t1",
	} {
		f.Add([]byte(seed), uint8(i))
	}
	f.Fuzz(func(t *testing.T, file []byte, mode uint8) {
		options := records.Options{Format: records.Format(mode % 4), Types: map[string]schema.Type{"n": schema.Double}}
		if mode&4 != 0 {
			options.Required = []string{"id"}
		}
		all, err := readAll(bytes.NewReader(file), options)
		if err != nil && (fault.ClassOf(err) != fault.Invalid || !strings.HasPrefix(err.Error(), "line ")) {
			t.Errorf("unclassified error %v", err)
		}
		line := 1
		for _, record := range all {
			if value.Check(string(value.Append(nil, record.Value))) != nil || !json.Valid([]byte(record.Value.String())) || record.Line < line {
				t.Errorf("bad record %v after line %d", record, line)
			}
			line = record.Line
		}
		whole, dripped := transcript(bytes.NewReader(file), options), transcript(iotest.OneByteReader(bytes.NewReader(file)), options)
		if whole != dripped {
			t.Errorf("read whole: %s\nbyte by byte: %s", whole, dripped)
		}
	})
}

func TestReadsWhatEncodingCSVWrites(t *testing.T) {
	// encoding/csv leaves a cell with trailing space bare, so these end in something else.
	cell := rapid.StringMatching(`[a1é,;|\t\n" ]{0,6}[a1é,;|\n"]`)
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.SliceOfN(rapid.SliceOfN(cell, 3, 3), 1, 30).Draw(t, "rows")
		var file bytes.Buffer
		w := csv.NewWriter(&file)
		w.Comma, w.UseCRLF = rapid.SampledFrom([]rune(",;\t|")).Draw(t, "separator"), rapid.Bool().Draw(t, "crlf")
		if err := w.WriteAll(append([][]string{{"id", "b", "c"}}, rows...)); err != nil {
			t.Fatal(err)
		}
		all, err := readAll(&file, rapid.SampledFrom([]records.Options{auto, table, byID}).Draw(t, "options"))
		if err != nil || len(all) != len(rows) {
			t.Fatalf("got %d records and %v", len(all), err)
		}
		for i, row := range rows {
			var got map[string]string
			if err := all[i].Value.Decode(&got); err != nil || !maps.Equal(got, map[string]string{"id": row[0], "b": row[1], "c": row[2]}) {
				t.Fatalf("row %d is %v", i, all[i].Value)
			}
		}
	})
}

// Records are compared only at the end, which shows that reading on leaves earlier ones intact.
func TestReadsWhatEncodingJSONWrites(t *testing.T) {
	object := rapid.MapOfN(rapid.String(), rapid.SliceOfN(rapid.StringMatching(`[\\"{}\[\], é\n]{0,200}`), 0, 3), 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		objects := rapid.SliceOfN(object, 1, 60).Draw(t, "objects")
		var file bytes.Buffer
		encoder := json.NewEncoder(&file)
		encoder.SetIndent("", rapid.SampledFrom([]string{"", "\t"}).Draw(t, "indent"))
		if rapid.Bool().Draw(t, "array") {
			_ = encoder.Encode(objects)
		} else {
			for _, o := range objects {
				_ = encoder.Encode(o)
			}
		}
		all, err := readAll(&file, auto)
		if err != nil || len(all) != len(objects) {
			t.Fatalf("got %d records and %v", len(all), err)
		}
		for i, o := range objects {
			if want, _ := json.Marshal(o); all[i].Value.String() != string(want) {
				t.Fatalf("record %d is %v, want %s", i, all[i].Value, want)
			}
		}
	})
}
