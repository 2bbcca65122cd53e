package records

import (
	"bytes"
	"mime"
	"path/filepath"
	"strings"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/value"
)

// Format is the layout of a file.
type Format uint8

// The formats. JSON and JSONLines both take any series of JSON values, and differ only over arrays.
const (
	Auto      Format = iota // told from the first bytes
	JSONLines               // an array on one line is one record
	JSON                    // the items of an array are the records
	CSV                     // a header row, then a record in each row
)

var (
	formatNames = map[string]Format{
		"": Auto, "auto": Auto, "jsonl": JSONLines, "ndjson": JSONLines, "json": JSON, "csv": CSV, "tsv": CSV,
	}
	mediaTypes = map[string]Format{
		"application/json": JSON, "application/x-ndjson": JSONLines, "application/ndjson": JSONLines,
		"application/jsonl": JSONLines, "application/jsonlines": JSONLines, "application/x-jsonlines": JSONLines,
		"text/csv": CSV, "application/csv": CSV, "text/tab-separated-values": CSV,
	}
)

// ParseFormat reads the name of a format, as a flag gives it. The empty name is Auto.
func ParseFormat(name string) (Format, error) {
	format, ok := formatNames[strings.ToLower(name)]
	if !ok {
		return Auto, fault.Invalid.Errorf("unknown format %q; use jsonl, json or csv", name)
	}
	return format, nil
}

// FormatOfFile returns the format that a file's extension names, or else Auto.
func FormatOfFile(path string) Format {
	return formatNames[strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))]
}

// FormatOfContentType returns the format that a Content-Type header names, or else Auto.
func FormatOfContentType(contentType string) Format {
	mediaType, _, _ := mime.ParseMediaType(contentType)
	return mediaTypes[mediaType]
}

// looksLikeJSON reports whether the first line opens an object or an array, or is a whole JSON value.
func (r *Reader) looksLikeJSON() bool {
	in := r.in
	start := in.skipWhile(0, isSpace)
	if !in.has(start) || in.buf[start] == '{' || in.buf[start] == '[' {
		return true
	}
	end := in.lineEnd(start)
	v, err := value.ParseJSON(string(bytes.TrimSpace(in.buf[start:end])))
	// A JSON string has no fields, so where some are required this is a quoted header or title.
	return err == nil && (v.Kind() != value.KindText || len(r.options.Required) == 0)
}
