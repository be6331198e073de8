package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/pgjoin/pgjoin/internal/publish/records"
)

// foreignFormats would otherwise be published as lines of rubbish.
var foreignFormats = []struct{ magic, name string }{
	{"PK\x03\x04", "a workbook or a zip archive"},
	{"\xd0\xcf\x11\xe0", "an Excel workbook"},
	{"\x1f\x8b", "gzipped twice"},
	{"\x28\xb5\x2f\xfd", "compressed with zstd"},
	{"\xfd7zX", "compressed with xz"},
	{"BZh9", "compressed with bzip2"},
	{"Obj\x01", "Avro"},
	{"%PDF", "a PDF"},
}

// arrayStart tells a JSON array of objects from a heading such as [id].
var arrayStart = regexp.MustCompile(`^\[\s*($|\{|\]$)`)

// newRecordReader picks a format by how the file starts, and by its name where that leaves doubt.
func newRecordReader(f *file, opts Options) (recordReader, error) {
	content, err := f.unpack()
	if err != nil {
		return nil, err
	}
	magic, err := peek(content, 4)
	if err != nil {
		return nil, err
	}
	for _, format := range foreignFormats {
		if bytes.HasPrefix(magic, []byte(format.magic)) {
			return nil, fmt.Errorf("the file is %s; save it as CSV, JSON Lines or Parquet", format.name)
		}
	}
	if string(magic) == "PAR1" {
		return newParquet(f, content, opts)
	}

	text := f.text(content)
	first, ending, err := firstLine(text)
	if err != nil {
		return nil, err
	}
	if bytes.Count(first, []byte{0}) > len(first)/4 {
		return nil, errors.New("the text is full of zero bytes, so it may be UTF-16 with no byte-order mark, or UTF-32; " +
			"name its encoding, as in --encoding utf-16le or --encoding utf-32")
	}
	asLines := &jsonLines{&lineReader{text: text, limit: opts.MaxBytes, ending: ending}, f.event, records.NewNamer(opts.Definition)}
	extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(f.path), ".gz"))
	switch {
	case string(first) == "{", arrayStart.Match(first):
		return newJSONValues(f, text, asLines)
	case extension == ".jsonl", extension == ".ndjson", bytes.HasPrefix(first, []byte("{")):
		return asLines, nil
	case extension == ".csv", extension == ".tsv":
	case extension == ".json", len(first) == 0:
		return asLines, nil
	case f.event == "" && !bytes.ContainsAny(first, separators) && startsJSON(text, f):
		return asLines, nil
	}
	return newCSV(f, text, opts)
}

// startsJSON reports whether a first line that is neither JSON nor headings is taken for a bad JSON line rather
// than a title. A pipe is not waited on to find out.
func startsJSON(text *bufio.Reader, f *file) bool {
	if f.stored == nil {
		return true
	}
	start, _ := peek(text, bufferBytes) // The reader that is chosen meets the same error.
	return bytes.Contains(start, []byte("\n{")) || !bytes.ContainsAny(start, separators)
}
