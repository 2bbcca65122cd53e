// Package actions is the word count's logic.
package actions

import (
	"strings"
	"unicode/utf8"

	"github.com/grainmill/grainmill/handler"
)

// Line is an event of line_topic.
type Line struct {
	DocName string `json:"docName"`
	Line    string `json:"line"`
}

// DocStats is the value of a grain of doc_stats_table, and what each line adds to it.
type DocStats struct {
	NumPeriods int64 `json:"numPeriods"`
	NumWords   int64 `json:"numWords"`
}

// All has an entry for each action in app.yaml.
var All = handler.Actions{
	"handleLineEvent":     handler.Typed(splitLine),
	"handleWordEvent":     countWord,
	"handleDocStatsEvent": handler.Typed(addToDoc),
}

func splitLine(g *handler.Grain, _ handler.Message, event Line) error {
	stats := DocStats{NumPeriods: int64(strings.Count(event.Line, "."))}
	for word := range strings.FieldsFuncSeq(strings.ToLower(event.Line), isSeparator) {
		if strings.TrimSpace(word) == "" {
			continue
		}
		stats.NumWords++
		g.Send("words_table", Start(word, 1), "handleWordEvent", handler.Text(word))
	}
	g.Send("doc_stats_table", event.DocName, "handleDocStatsEvent", handler.JSON(stats))
	return nil
}

func isSeparator(r rune) bool { return r == ' ' || r == '.' }

func countWord(g *handler.Grain, m handler.Message) error {
	counts, word := g.Map("counts"), m.Payload.Text()
	counts.Put(word, handler.Int(counts.Get(word).Int()+1))
	return nil
}

func addToDoc(g *handler.Grain, _ handler.Message, line DocStats) error {
	var total DocStats
	if err := g.Value().Decode(&total); err != nil {
		return err
	}
	total.NumPeriods += line.NumPeriods
	total.NumWords += line.NumWords
	g.SetValue(handler.JSON(total))
	return nil
}

// Start returns the first n characters of s, or all if it has fewer.
func Start(s string, n int) string {
	end := 0
	for range n {
		_, size := utf8.DecodeRuneInString(s[end:])
		end += size
	}
	return s[:end]
}
