package definition

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/pgjoin/pgjoin/internal/model/charset"
)

// document reads the file's one YAML document, or reports why not and returns nil.
func (p *parser) document(raw []byte) *yaml.Node {
	text := decodeText(raw)
	p.text = text
	if line, column, found := firstUnreadable(text); found {
		p.report(line, column, "a control character, or a byte that is not UTF-8; save the file as plain UTF-8 text")
		return nil
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var root *yaml.Node
	for {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			p.reportSyntax(text, err)
			return nil
		}
		if len(doc.Content) == 0 || doc.Content[0].ShortTag() == "!!null" {
			continue
		}
		if root != nil {
			p.report(doc.Line, doc.Column, "a second YAML document; remove the --- and keep one events and one joins section")
			return nil
		}
		root = doc.Content[0]
	}
	if root == nil {
		p.report(1, 1, "the file is empty; `pgjoin init` writes one to start from")
	}
	return root
}

// decodeText turns what editors save into UTF-8 with plain line ends.
func decodeText(raw []byte) string {
	text, _ := io.ReadAll(charset.Encoding{}.Reader(bytes.NewReader(raw))) // Memory never fails to be read.
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
}

// firstUnreadable finds what the YAML library would refuse without saying where.
func firstUnreadable(text string) (line, column int, found bool) {
	line, column = 1, 1
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == '\n':
			line, column = line+1, 0
		case r == utf8.RuneError && size == 1, r != '\t' && unicode.IsControl(r):
			return line, column, true
		}
		text, column = text[size:], column+1
	}
	return 0, 0, false
}

var (
	syntaxLine    = regexp.MustCompile(`^line (\d+): `)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	tabIndent     = regexp.MustCompile(`^ *\t\s*[^\s#]`)
	bareStar      = regexp.MustCompile(`:\s+\*\s*([,}]|$)`)
)

// reportSyntax adds a place and a likely fix to the YAML library's error, which has at most a line.
func (p *parser) reportSyntax(text string, err error) {
	cause, line := strings.TrimPrefix(err.Error(), "yaml: "), 1
	if m := syntaxLine.FindStringSubmatch(cause); m != nil {
		line, _ = strconv.Atoi(m[1])
		cause = cause[len(m[0]):]
	}
	anchor := unknownAnchor.FindStringSubmatch(cause)
	for i, content := range strings.Split(text, "\n") {
		// The library names the line where the enclosing construct began, at or before the mistake.
		if i+1 < line {
			continue
		}
		switch {
		case anchor != nil:
			if at := strings.Index(content, "*"+anchor[1]); at >= 0 {
				p.report(i+1, at+1, "unknown anchor "+anchor[1]+"; define it with &"+anchor[1]+" before this line")
				return
			}
		case tabIndent.MatchString(content):
			p.report(i+1, strings.IndexByte(content, '\t')+1, "a tab in the indentation; YAML indents with spaces only")
			return
		case i+1 == line && bareStar.MatchString(content):
			p.report(line, strings.LastIndexByte(content, '*')+1, `a bare * is not valid YAML; write "*"`)
			return
		}
	}
	p.report(line, 1, "not valid YAML at or after this line: "+cause+
		`; check the indentation and brackets, and quote SQL that holds ": " or starts with a quote`)
}
