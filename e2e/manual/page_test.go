//go:build unix

package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// block is a fenced block. The word after its language, which a browser does not show, says what a reader does with it:
//
//	yaml joins.yaml     saves it under that name, in any language
//	yaml >>joins.yaml   adds it to the end of that file
//	diff joins.yaml     makes that change in the file
//	sh, console         runs the commands. In console they start with "$ ", or with "=# " for SQL, and their output follows
//	console &           runs the command in a second terminal, and leaves it running
type block struct {
	line           int
	language, mark string
	text           string
}

var fence = regexp.MustCompile("(?ms)^ *```(\\w*) ?([^\n]*)\n(.*?)^ *```$")

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	testenv.Must(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func blocksOf(page string) (all []block) {
	for _, at := range fence.FindAllStringSubmatchIndex(page, -1) {
		all = append(all, block{1 + strings.Count(page[:at[0]], "\n"), page[at[2]:at[3]], page[at[4]:at[5]], page[at[6]:at[7]]})
	}
	return all
}

// command is a line of an sh or console block, with the output that is shown for it.
type command struct {
	text, output string
	isSQL        bool
}

func (b block) commands() (all []command) {
	for line := range strings.Lines(b.text) {
		switch {
		case b.language == "sh":
			all = append(all, command{text: line})
		case strings.HasPrefix(line, "$ "):
			all = append(all, command{text: line[2:]})
		case strings.HasPrefix(line, "=# "):
			all = append(all, command{text: line[3:], isSQL: true})
		default:
			all[len(all)-1].output += line
		}
	}
	return all
}

// shows reports whether the output is as the page has it, where "..." stands for any text. A page need not show any, and
// lines may come before it, such as the news of a download.
func (c command) shows(output string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(c.output)), `\.\.\.`, `.*`)
	return c.output == "" || regexp.MustCompile(`(?s)(^|\n)`+pattern+`$`).MatchString(strings.TrimSpace(output))
}

// sides gives the text before and after a diff.
func (b block) sides() (before, after string) {
	for line := range strings.Lines(b.text) {
		if line[0] != '+' {
			before += line[1:]
		}
		if line[0] != '-' {
			after += line[1:]
		}
	}
	return before, after
}
