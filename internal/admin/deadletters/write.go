package deadletters

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/pgjoin/pgjoin/internal/term"
)

// WriteCauses prints causes for a terminal.
func WriteCauses(w io.Writer, causes []Cause) error {
	const shownRunes = 200
	var b strings.Builder
	if len(causes) == 0 {
		b.WriteString("no dead letters\n")
	}
	for i, c := range causes {
		if i > 0 {
			b.WriteString("\n")
		}
		place := strings.Trim(c.Event+"."+c.Field, ".")
		fmt.Fprintf(&b, "%s: %s\n", c.Join, strings.TrimSpace(
			fmt.Sprintf("%s %s %s", term.Number(c.Count), c.Reason, term.Printable(place))))
		fmt.Fprintf(&b, "  cause    %s\n", term.Printable(c.Example.Detail))
		fmt.Fprintf(&b, "  from     %s to %s\n", c.First.Format(time.RFC3339), c.Last.Format(time.RFC3339))
		body := c.Example.Body
		if runes := []rune(body); len(runes) > shownRunes {
			body = string(runes[:shownRunes]) + "…"
		}
		fmt.Fprintf(&b, "  example  %s\n", term.Printable(body))
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// WriteText prints a report for a terminal.
func (r Report) WriteText(w io.Writer) error {
	var b strings.Builder
	if r.DryRun {
		b.WriteString("dry run, nothing changed: ")
	}
	fmt.Fprintf(&b, "%s joined, %s stale, %s still rejected", term.Number(r.Joined), term.Number(r.Stale), term.Number(r.Rejected))
	note := func(n int64, format string) {
		if n > 0 {
			fmt.Fprintf(&b, format, term.Number(n))
		}
	}
	note(r.Filtered, ", %s filtered")
	note(r.Ignored, ", %s ignored")
	note(r.Split, "\n%s held several events, and so became a dead letter for each")
	note(r.Late, "\n%s late: not replayable, because the rows that they would meet may be forgotten")
	note(r.Foreign, "\n%s from a table, another join's feed or a query's expressions: not replayable")
	note(r.Waiting, "\n%s left for now, because a partition has yet to read that far: replay again once a worker has caught up")
	note(r.Unverified, "\n%s checked against the stored row's time, because some of the messages that followed have left the stream "+
		"or have a key or id that can no longer be read: a newer delete would not have been seen")
	_, err := io.WriteString(w, b.String()+"\n")
	return err
}
