package appfile

import (
	"cmp"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// units gives the worth of each unit, by its name in lower case.
type units map[string]int64

var (
	timeUnits = makeUnits(map[string]time.Duration{
		"ms millisecond milliseconds": time.Millisecond,
		"s sec secs second seconds":   time.Second,
		"m min mins minute minutes":   time.Minute,
		"h hr hrs hour hours":         time.Hour,
		"d day days":                  24 * time.Hour,
		"w week weeks":                7 * 24 * time.Hour,
	})
	sizeUnits = units{
		"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}
	term = regexp.MustCompile(`^(\d{1,19}(?:\.\d{1,9})?) *([A-Za-z]+) *`)
)

func makeUnits(spellings map[string]time.Duration) units {
	u := units{}
	for names, worth := range spellings {
		for name := range strings.FieldsSeq(names) {
			u[name] = int64(worth)
		}
	}
	return u
}

// parse adds up terms such as "1h30m". It returns 0 unless the sum is above zero and fits 64 bits.
func (u units) parse(text string) int64 {
	sum := new(big.Rat)
	for text != "" {
		match := term.FindStringSubmatch(text)
		if match == nil || match[2] == "M" { // M could be minutes, months or megabytes
			return 0
		}
		worth, ok := u[strings.ToLower(match[2])]
		if !ok {
			return 0
		}
		amount, _ := new(big.Rat).SetString(match[1]) // term admits only decimals
		sum.Add(sum, amount.Mul(amount, big.NewRat(worth, 1)))
		text = text[len(match[0]):]
	}
	if whole := new(big.Int).Quo(sum.Num(), sum.Denom()); whole.IsInt64() {
		return whole.Int64()
	}
	return 0
}

// ParseDuration reads a length of time such as 90d. It returns 0 for anything else.
func ParseDuration(text string) time.Duration { return time.Duration(timeUnits.parse(text)) }

// duration reads a length of time above zero. A bare number is seconds.
func (n node) duration() time.Duration {
	text := n.text()
	if text != "" && strings.Trim(text, "0123456789.") == "" {
		return n.durationOf(text + "s")
	}
	return n.durationOf(text)
}

// age is duration where the unit must be written.
func (n node) age() time.Duration { return n.durationOf(n.text()) }

func (n node) durationOf(text string) time.Duration {
	d := ParseDuration(text)
	if text != "" && d < time.Millisecond {
		n.fail("%s cannot be %.80q; write a time from 1ms to 290 years in ms, s, m, h, d or w, such as 30s or 7d", n.key, n.yaml.Value)
		return 0
	}
	return d
}

// size reads a number of bytes above zero.
func (n node) size() uint64 {
	text := n.text()
	size := sizeUnits.parse(text)
	if text != "" && size == 0 {
		n.fail("%s cannot be %.80q; write a size above zero with its unit, such as 500MB or 10GiB", n.key, text)
	}
	return uint64(size)
}

// bytes is size where a bare number is bytes.
func (n node) bytes(otherwise, most int) int {
	size, err := strconv.ParseUint(n.text(), 10, 63)
	switch {
	case !n.exists():
		return otherwise
	case err != nil || size == 0:
		size = n.size()
	}
	if size > uint64(most) {
		n.fail("%s is over the limit of %d bytes; lower it", n.key, most)
	}
	return int(size)
}

var zero = regexp.MustCompile(`^0+ *[a-z]*$`)

// patience is duration where zero is allowed.
func (n node) patience(otherwise time.Duration) time.Duration {
	if zero.MatchString(n.text()) {
		return 0
	}
	return cmp.Or(n.duration(), otherwise)
}
