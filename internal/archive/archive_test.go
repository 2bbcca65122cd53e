package archive_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/internal/archive"
	"github.com/grainmill/grainmill/internal/archive/part"
	"github.com/grainmill/grainmill/internal/testbed"
)

var check = testbed.Check

func encode(t testing.TB, parts ...archive.Part) []byte {
	var h archive.Header
	for _, p := range parts {
		h.Bytes += int64(p.Size)
	}
	var file bytes.Buffer
	w, err := archive.NewWriter(&file, h)
	for _, p := range parts {
		err = errors.Join(err, w.Write(p))
	}
	check(t, errors.Join(err, w.End()))
	return file.Bytes()
}

func decode(file []byte) (records []string, _ error) {
	r, err := archive.NewReader(bytes.NewReader(file))
	for err == nil {
		var p archive.Part
		var plain part.Records
		if p, err = r.Next(); errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			break
		}
		if plain, err = part.Unpack(p); err == nil {
			err = plain.Each(func(key, value []byte) error {
				records = append(records, fmt.Sprintf("%d %s=%s", p.Group, key, value))
				return nil
			})
		}
	}
	return nil, err
}

func twoParts(t testing.TB) (parts []archive.Part) {
	db, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem()})
	check(t, err)
	defer db.Close()
	for group, key := range []string{"a", "b"} {
		check(t, db.Set([]byte(key), bytes.Repeat([]byte("x"), group), nil))
		check(t, part.Pack(db, nil, uint32(group), func(p archive.Part) error { parts = append(parts, p); return nil }))
	}
	return parts
}

func TestEveryFlippedBitAndEveryCutIsNoticed(t *testing.T) {
	good := encode(t, twoParts(t)...)
	if records, err := decode(good); err != nil || !slices.Equal(records, []string{"0 a=", "1 a=", "1 b=x"}) {
		t.Fatal(records, err)
	}
	for at := range good {
		if _, err := decode(good[:at]); !errors.Is(err, archive.ErrCutOff) {
			t.Errorf("a cut at %d gives %v", at, err)
		}
		for bit := range 8 {
			damaged := slices.Clone(good)
			damaged[at] ^= 1 << bit
			if _, err := decode(damaged); !errors.Is(err, archive.ErrDamaged) && !errors.Is(err, archive.ErrForeign) {
				t.Errorf("bit %d of byte %d gives %v", bit, at, err)
			}
		}
	}
	if _, err := decode(append(good, 0)); !errors.Is(err, archive.ErrDamaged) {
		t.Errorf("a byte too many gives %v", err)
	}
}

// The input is tried as a file, and behind the checksums too: as a part, and as its records.
func FuzzDecode(f *testing.F) {
	parts := twoParts(f)
	f.Add(encode(f, parts...), uint32(0))
	f.Add(parts[1].Data, parts[1].Size)
	f.Add([]byte("\x01\x02abc"), uint32(5))
	f.Fuzz(func(t *testing.T, input []byte, size uint32) {
		if _, err := decode(input); err == nil {
			if _, err := decode(input[:len(input)-1]); err == nil {
				t.Error("a file is whole without its last byte")
			}
		}
		if _, err := decode(encode(t, archive.Part{Size: size, Data: input})); err != nil && !errors.Is(err, archive.ErrDamaged) {
			t.Error(err)
		}
		left := len(input)
		_ = part.Records(input).Each(func(key, value []byte) error {
			if left -= 2 + len(key) + len(value); left < 0 {
				t.Error("the records are larger than their part")
			}
			return nil
		})
	})
}
