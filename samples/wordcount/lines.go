package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/samples/wordcount/actions"
)

const (
	pieceBytes  = 64 << 10 // a longer line is sent in pieces, cut between words
	longestWord = 1 << 20  // the limit of a map's key
	lineEnds    = "\r\n"
	wordEnds    = " ."
	keyLetters  = 2
)

func docName(path string) string { return strings.ToValidUTF8(filepath.Base(path), "?") }

// appendFile appends an event for each line of a file.
func appendFile(ctx context.Context, topic *client.Topic, path string) error {
	doc := docName(path)
	send := func(line string) error {
		payload := client.JSON(actions.Line{DocName: doc, Line: line})
		return topic.AppendAsync(ctx, client.Event{Key: actions.Start(line, keyLetters), Payload: payload})
	}
	// An empty line changes no count, and gives even an empty file its grain.
	return errors.Join(send(""), readLines(path, send))
}

// readLines visits a file's lines that are not empty.
func readLines(path string, visit func(line string) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	pieces := bufio.NewScanner(transform.NewReader(f, unicode.BOMOverride(transform.Nop)))
	pieces.Buffer(make([]byte, 2*pieceBytes), longestWord+1)
	pieces.Split(splitPieces)
	number := 1
	for pieces.Scan() {
		piece := pieces.Text()
		if !utf8.ValidString(piece) || strings.Contains(piece, "\x00") {
			return fmt.Errorf("%s: line %d is not UTF-8 text; save the file as UTF-8", path, number)
		}
		if line := strings.TrimRight(piece, lineEnds); line != "" {
			if err := visit(line); err != nil {
				return err
			}
		}
		number += strings.Count(piece, "\n")
	}
	if errors.Is(pieces.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%s: line %d has a word of more than %d bytes", path, number, longestWord)
	}
	return pieces.Err()
}

// splitPieces cuts after the end of a line, or in a very long line after the end of a word.
func splitPieces(data []byte, atEOF bool) (int, []byte, error) {
	end := bytes.IndexAny(data, lineEnds) + 1
	if end == 0 && len(data) >= pieceBytes {
		end = bytes.LastIndexAny(data, wordEnds) + 1
	}
	if end == 0 && atEOF {
		end = len(data)
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}
