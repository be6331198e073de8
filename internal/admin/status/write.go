package status

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/procedures"
)

// WriteJSON prints the report as one document.
func (r Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}

// WriteText prints the report for a person.
func (r Report) WriteText(w io.Writer) error {
	var sections []string
	for _, join := range r.Joins {
		rebuilding := slices.ContainsFunc(r.Joins, func(other Join) bool { return other.Name == join.Name+procedures.NextSuffix })
		sections = append(sections, join.section(rebuilding))
	}
	if len(sections) == 0 {
		sections = []string{"This database has no joins. Add one with `pgjoin generate` and `pgjoin migrate up`.\n"}
	}
	if s := r.Schema; s.Version < s.Latest {
		sections = append(sections, fmt.Sprintf("An upgrade of pgjoin's schema is due, from version %d to %d. "+
			"Once every worker has been replaced, run `pgjoin migrate up`.\n", s.Version, s.Latest))
	}
	_, err := io.WriteString(w, strings.Join(sections, "\n"))
	return err
}

// Summary is the ledger on one line, with the rows that found no partner.
func (j Join) Summary() string {
	line := j.Name + ": " + j.Ledger.String()
	if j.Pending > 0 {
		line += "; " + term.Number(j.Pending) + " pending"
	}
	if expired := j.DeadLetters["expired"]; expired > 0 {
		line += "; " + term.Number(expired) + " expired"
	}
	return line
}

func (l Ledger) String() string {
	n := term.Number
	return fmt.Sprintf("%s read = %s applied + %s duplicate + %s filtered + %s ignored + %s rejected",
		n(l.Read), n(l.Applied), n(l.Duplicate), n(l.Filtered), n(l.Ignored), n(l.Rejected))
}

func (j Join) section(rebuilding bool) string {
	text := j.Name + "\n"
	line := func(label, value string) { text += fmt.Sprintf("  %-14s%s\n", label, term.Printable(value)) }
	if replaces, staged := strings.CutSuffix(j.Name, procedures.NextSuffix); staged {
		line("replaces", replaces+", once `pgjoin rebuild "+replaces+"` has run")
	} else if j.Paused {
		line("paused", "until `pgjoin resume "+j.Name+"`")
	}
	if j.UpgradeDue {
		next := "run `pgjoin generate`, then `pgjoin migrate up`"
		if rebuilding || strings.HasSuffix(j.Name, procedures.NextSuffix) {
			next = "first finish the rebuild"
		}
		line("upgrade", fmt.Sprintf("due, from (%s) to (%s): %s", j.Versions, procedures.LatestVersions(), next))
	}
	line("ledger", j.Ledger.String())
	var pendingTTL string
	if !j.isQuery {
		line("pending", term.Number(j.Pending))
		pendingTTL = "pending " + ttl(j.TTLs.Pending) + ", "
	}
	line("dead letters", countsByReason(j.DeadLetters))
	line("TTLs", fmt.Sprintf("%sstate %s, results %s, changes %s, dead_letters %s",
		pendingTTL, ttl(j.TTLs.State), ttl(j.TTLs.Results), ttl(j.TTLs.Changes), ttl(j.TTLs.DeadLetters)))
	for _, group := range groupLanes(j.Lanes) {
		line(group.label(), group.String())
		for _, lane := range group {
			if lane.LastLoss != nil {
				// A stream that was re-created or rewound leaves no trace of what it held.
				count := "unknown"
				if lane.MessagesLost > 0 {
					count = term.Count(lane.MessagesLost, "message")
				}
				line("  lost", count+": "+*lane.LastLoss)
			}
		}
		for _, lane := range group.failing() {
			line("  error", *lane.LastError)
		}
	}
	for _, warning := range j.Warnings {
		line("warning", warning)
	}
	if j.AfterExpiry != nil {
		line("after expiry", j.AfterExpiry.String())
	}
	for _, target := range j.Targets {
		line("into", target.String())
		for _, fault := range target.Faults() {
			line("  error", fault)
		}
	}
	if j.Feed != nil {
		line("feed", j.Feed.String())
		if j.Feed.LastError != nil {
			line("  error", *j.Feed.LastError)
		}
	}
	return text
}

func countsByReason(counts map[string]int64) string {
	if len(counts) == 0 {
		return "0"
	}
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, term.Number(counts[reason])+" "+reason)
	}
	return strings.Join(parts, ", ")
}

func ttl(span *float64) string {
	switch {
	case span == nil:
		return "forever"
	case *span >= definition.Forever.Seconds():
		return fmt.Sprintf("%.0fd", *span/(24*time.Hour).Seconds())
	}
	return definition.FormatDuration(seconds(*span))
}

func seconds(s float64) time.Duration {
	return time.Duration(s * float64(time.Second)).Round(time.Microsecond)
}
