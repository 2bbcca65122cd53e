package main

import (
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
)

// sums is a workload's expected result, as the generator that the peers share gives it.
type sums struct{ records, words, wordSum, docSum uint64 }

func hash(s string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(s))
	return h.Sum64()
}

func (s *sums) addWord(word string, count int64) {
	s.words += uint64(count)
	s.wordSum += uint64(count) * hash(word)
}

func (s sums) check(want sums) error {
	if s.records = want.records; s != want {
		return fmt.Errorf("WRONG result: %+v, want %+v", s, want)
	}
	return nil
}

// input reads the first parts of a workload's input, such as "w1-%02d.txt", after writing it if need be.
func (b *bench) input(pattern string, parts int) (data []string, total sums, _ error) {
	dir := filepath.Join(b.home, "data")
	if _, err := os.Stat(filepath.Join(dir, fmt.Sprintf(pattern+".sum", parts-1))); err != nil {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return nil, total, err
		}
		if _, err := b.command("go", "run", "-C", "bench/peers/common/gen", ".", "-dir", dir, "-parts", fmt.Sprint(parts)); err != nil {
			return nil, total, err
		}
	}
	for part := range parts {
		path := filepath.Join(dir, fmt.Sprintf(pattern, part))
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, total, err
		}
		line, err := os.ReadFile(path + ".sum")
		var s sums
		if err == nil {
			_, err = fmt.Sscan(string(line), &s.records, &s.words, &s.wordSum, &s.docSum)
		}
		if err != nil {
			return nil, total, err
		}
		data = append(data, string(content))
		total = sums{total.records + s.records, total.words + s.words, total.wordSum + s.wordSum, total.docSum + s.docSum}
	}
	return data, total, nil
}
