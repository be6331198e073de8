package definition

import (
	"fmt"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// Place is a character of a file. Lines and columns count from 1.
type Place struct {
	File         string
	Line, Column int
}

func (p Place) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

// after gives the place that follows a text which starts at this one.
func (p Place) after(text string) Place {
	for _, r := range text {
		if p.Column++; r == '\n' {
			p.Line, p.Column = p.Line+1, 1
		}
	}
	return p
}

// placeIn finds a byte of a scalar in the file. YAML may have changed the white space and removed quotes and escapes,
// so it looks for the other characters in their order.
func (v value) placeIn(offset int) Place {
	start := Place{v.p.filename, v.node.Line, v.node.Column}
	if v.node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		start.Line, start.Column = start.Line+1, 1
	}
	lines := strings.SplitAfter(v.p.text, "\n")
	if start.Line > len(lines) {
		return start
	}
	source := []rune(strings.Join(lines[start.Line-1:], ""))
	source = source[min(start.Column-1, len(source)):]
	found, next := 0, 0
	for at, r := range v.node.Value {
		if unicode.IsSpace(r) {
			continue
		}
		for next < len(source) && source[next] != r {
			next++
		}
		if next == len(source) {
			break
		}
		if found, next = next, next+1; at >= offset {
			break
		}
	}
	return start.after(string(source[:found]))
}
