package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pgjoin/pgjoin/internal/model/charset"
)

const (
	separators = ",;\t|"
	// The headings are looked for in this many rows, within the first headBytes.
	headRows  = 100
	headBytes = 1 << 20
)

var separatorLine = regexp.MustCompile(`^"?(?i:sep)=([\t -~])"?[,;]*$`)

// csvTable is delimited text, read from its row of headings on.
type csvTable struct {
	file  *file
	limit int
	// notUTF8 says that some of the text read so far is not.
	notUTF8 bool
	// doubtful says that a row may be data or totals. Only then is it worth summing the columns, which tells.
	doubtful, summing bool
	// takenAsData is the first row with a label of totals that was not taken for them.
	takenAsData sighting
	ending      byte
	layout
	rows    rowReader
	names   headingIndex
	section section
}

// layout is one way to split the start of a file.
type layout struct {
	separator byte
	padded    bool
	line      int
	headings  []string
	// score orders layouts: the declared columns found, the rows as wide as the headings, the width.
	score [3]int
}

func newCSV(f *file, text *bufio.Reader, opts Options) (recordReader, error) {
	if err := f.spoolText(text); err != nil {
		return nil, err
	}
	t := &csvTable{file: f, limit: opts.MaxBytes}
	records, err := t.open(opts)
	guessing := t.notUTF8 && opts.Encoding.Name == ""
	if guessing {
		if err := guessEncoding(f, opts); err != nil {
			return nil, err
		}
	}
	// The first pass may have ended early, so another encoding can still bring a doubtful row to light.
	for again := guessing || t.doubtful; again; again = t.doubtful && !t.summing {
		t = &csvTable{file: f, limit: opts.MaxBytes, summing: t.doubtful}
		records, err = t.open(opts)
	}
	if err == nil && t.takenAsData.seen() {
		opts.warn(fmt.Sprintf("%s: %s is taken as data, since its numbers are not the sums of the rows above; "+
			"if it is a row of totals, remove it", f.name(), t.takenAsData))
	}
	return records, err
}

// guessEncoding makes the one guess: what older spreadsheets save in western Europe and the Americas.
func guessEncoding(f *file, opts Options) error {
	text, err := f.rewind()
	if err != nil {
		return err
	}
	guess, err := isWindows1252(text)
	if guess && err == nil {
		f.encoding, _ = charset.Named("windows-1252") // The name is known.
		opts.warn(f.name() + " is not UTF-8, so it is read as Windows-1252; if it has another encoding, name that with --encoding")
	}
	return err
}

// open finds the headings, and reads the rows through once.
func (t *csvTable) open(opts Options) (recordReader, error) {
	if err := t.findLayout(wantedHeadings(t.file.event, opts.Definition)); err != nil {
		return nil, err
	}
	t.names = indexHeadings(t.headings)
	return newTableRecords(t, shape{headings: t.headings, commas: t.separator == ',', delimited: true}, t.file, opts)
}

func (t *csvTable) findLayout(wanted map[string]bool) error {
	text, err := t.file.rewind()
	if err != nil {
		return err
	}
	head, err := io.ReadAll(io.LimitReader(text, headBytes+1))
	if err != nil {
		return err
	}
	if len(head) > headBytes {
		head = head[:bytes.LastIndexAny(head, "\r\n")+1]
	} else if len(bytes.TrimSpace(head)) == 0 {
		return errors.New("the file is empty; CSV starts with a row of headings")
	}
	t.ending, t.notUTF8 = lineEnding(head), !utf8.Valid(head)
	candidates := []byte(separators)
	first, _, _ := bytes.Cut(head, []byte{t.ending})
	if named := separatorLine.FindSubmatch(bytes.TrimRight(first, "\r")); named != nil {
		candidates = named[1]
	}
	for _, separator := range candidates {
		for _, l := range t.layouts(head, separator, wanted) {
			if slices.Compare(l.score[:], t.score[:]) > 0 {
				t.layout = l
			}
		}
	}
	if t.headings == nil {
		return fmt.Errorf("found no row of headings in the first %d rows; it has its quotes closed, and at most %d bytes",
			headRows, min(t.limit, headBytes))
	}
	return nil
}

// lineEnding takes the commoner line break outside quotes.
func lineEnding(head []byte) byte {
	var lead int
	var quoted bool
	for i, c := range head {
		switch {
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '\n':
			lead--
		case c == '\r' && (i+1 == len(head) || head[i+1] != '\n'):
			lead++
		}
	}
	if lead > 0 && !bytes.Contains(head, []byte("\r\r\n")) {
		return '\r'
	}
	return '\n'
}

// layouts returns the rows that may be the headings: those that name a declared column, and the first of several cells.
func (t *csvTable) layouts(head []byte, separator byte, wanted map[string]bool) (found []layout) {
	lines := &lineReader{text: bufio.NewReader(bytes.NewReader(head)), limit: t.limit, ending: t.ending}
	rows := rowReader{lines: lines, separator: separator, padded: true}
	widths := map[int]int{}
	var widest int
	for range headRows {
		row, err := rows.next()
		if err != nil {
			break
		}
		if separatorLine.Match(row.raw) {
			continue
		}
		l := layout{separator: separator, line: row.line}
		named := map[string]bool{}
		var filled int
		for _, cell := range row.cells {
			heading := strings.TrimSpace(string(cell))
			l.headings = append(l.headings, heading)
			if heading != "" {
				filled++
			}
			if wanted[fold(heading)] {
				named[fold(heading)] = true
			}
		}
		widths[len(row.cells)]++
		if len(named) > 0 || filled > widest && widest < 2 {
			l.padded = filled > 1 && bytes.Count(row.raw, []byte{separator, ' '}) >= filled-1
			l.score = [3]int{len(named), 0, filled}
			found = append(found, l)
		}
		widest = max(widest, filled)
	}
	for i, l := range found {
		if l.score[2] > 1 {
			found[i].score[1] = widths[len(l.headings)]
		}
	}
	return found
}

func (t *csvTable) rewind() error {
	text, err := t.file.rewind()
	if err != nil {
		return err
	}
	lines := &lineReader{text: text, limit: t.limit, ending: t.ending}
	t.rows = rowReader{lines: lines, separator: t.separator, padded: t.padded}
	t.section = section{headings: t.headings}
	for lines.number < t.line-1 && err == nil {
		_, err = lines.next()
	}
	if err == nil {
		_, err = t.rows.next()
	}
	return err
}
