package explain

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/pgjoin/pgjoin/internal/term"
)

const unknown = `%[1]s knows nothing of the key %[2]s. One of these is why:
  - the key is spelt otherwise: case and spaces count
  - its events have not been read yet: see the lag in ` + "`pgjoin status`" + `
  - they were filtered out or deleted, or their TTL has removed them
  - they were rejected before their key could be read: see ` + "`pgjoin dead-letters ls %[1]s`\n"

// WriteJSON writes one JSON document.
func (s Story) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(s)
}

// WriteText writes a few lines for each row, or the reasons why there may be none.
func (s Story) WriteText(w io.Writer) error {
	var text strings.Builder
	if len(s.Rows) == 0 {
		fmt.Fprintf(&text, unknown, s.join, fmt.Sprintf("%q", s.key))
	}
	for _, key := range s.Similar {
		fmt.Fprintf(&text, "did you mean %q?\n", key)
	}
	for _, row := range s.Rows {
		for i, line := range row.lines() {
			if i > 0 {
				text.WriteString("    ")
			}
			text.WriteString(term.Printable(line) + "\n")
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (r Row) lines() []string {
	head := "a message"
	if r.Event != nil {
		head = *r.Event
	}
	if r.ID != nil {
		head += " " + *r.ID
	}
	if r.At != nil {
		head = r.At.Format(time.RFC3339) + "  " + head
	}
	head += ": " + r.Status
	if r.Until != nil && r.Status != "expired" {
		head += ", kept until " + r.Until.Format(time.RFC3339)
	}
	lines := []string{head, r.Detail}
	if len(r.Fields) > 0 {
		lines = append(lines, string(r.Fields))
	}
	return lines
}
