package erase

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/procedures"
)

// Report says what an erasure has found, and what it has left.
type Report struct {
	procedures.Erasure
	IsSurvey, FromStream bool
	// Remains says where the value still is, and Notes where it may be.
	Remains, Notes []string
	counts         []*count
}

type count struct {
	procedures.Tally
	// chained is how many of the rows went because their upstream's did.
	chained int64
}

func (r *Report) count(join, label string) *count {
	i := slices.IndexFunc(r.counts, func(c *count) bool { return c.Join == join && c.Label == label })
	if i < 0 {
		i, r.counts = len(r.counts), append(r.counts, &count{Tally: procedures.Tally{Join: join, Label: label}})
	}
	return r.counts[i]
}

func countLabels(chunks []procedures.Chunk) (labels []string, counts map[string]int64) {
	counts = map[string]int64{}
	for _, chunk := range chunks {
		for _, label := range chunk.Labels {
			if counts[label]++; counts[label] == 1 {
				labels = append(labels, label)
			}
		}
	}
	slices.Sort(labels)
	return labels, counts
}

// found keeps the greatest count, since a later pass finds again what an earlier one has left.
func (r *Report) found(join string, chunks []procedures.Chunk) {
	labels, counts := countLabels(chunks)
	for _, label := range labels {
		c := r.count(join, label)
		c.Rows = max(c.Rows, counts[label])
	}
}

func (r *Report) chained(tallies []procedures.Tally) {
	for _, t := range tallies {
		c := r.count(t.Join, t.Label)
		c.chained += t.Rows
		c.Rows = max(c.Rows, c.chained)
	}
}

func addOnce(lines *[]string, line string) {
	if !slices.Contains(*lines, line) {
		*lines = append(*lines, line)
	}
}

func (r *Report) remains(format string, args ...any) {
	addOnce(&r.Remains, fmt.Sprintf(format, args...))
}

func (r *Report) note(format string, args ...any) { addOnce(&r.Notes, fmt.Sprintf(format, args...)) }

func (r *Report) noteDerived(joins []*procedures.Join, left map[string][]procedures.Chunk) {
	for _, join := range joins {
		labels, counts := countLabels(left[join.Name])
		for _, label := range labels {
			r.count(join.Name, label).Rows -= counts[label]
			r.remains("%s keeps %s of %s, since it works that column out from rows that lack the value; erase those by a field of theirs",
				join.Name, term.Count(counts[label], "row"), label)
		}
	}
}

func (r *Report) noteLeftover(join string, l procedures.Leftover) {
	rows := term.Count(l.Rows, "row")
	switch l.Place {
	case "source":
		r.remains("your table %s has the value in %s, and so has pgjoin's copy of it; delete them there, and run this again", l.Label, rows)
	case "into":
		r.remains("your table %s has the value in %s, in the column %s, which pgjoin does not keep; clear it there", l.Label, rows, l.Field)
	case "feed":
		r.remains("the feed of %s has the value in %s, which it works out from rows that lack the value; erase those by a field of theirs", join, rows)
	default:
		r.remains("%s has the value within %s, in %s of %s; erase those by another field", join, l.Field, rows, l.Label)
	}
}

// noteLimits is for a join that has the field.
func (r *Report) noteLimits(join *procedures.Join) {
	spec := join.Spec
	if spec.Holdings == nil {
		r.note("%s is hand-written, so only the rows of its tables that have a column %s go; its totals and the readers of its feed are yours to correct",
			join.Name, r.Field)
	}
	shows := func(h catalog.Holding) bool { return h.View == "results" && h.HasName(r.Field) }
	if spec.Feed && spec.Holdings != nil && !slices.ContainsFunc(spec.Holdings, shows) {
		r.note("the results of %s lack %s, so the history of rows that were deleted or had expired before stays in its feed until ttl.changes", join.Name, r.Field)
	}
	if spec.Query == nil && slices.ContainsFunc(spec.Holdings, shows) &&
		!slices.ContainsFunc(spec.Holdings, func(h catalog.Holding) bool { return h.Role == catalog.Rows && h.HasName(r.Field) }) &&
		!slices.ContainsFunc(spec.Inputs, func(in catalog.Input) bool { return slices.Contains(definition.Names(in.Event.Fields), r.Field) }) {
		r.note("%s works %s out from both sides, so only its results go, and a correction brings them back; erase the rows by a field of theirs", join.Name, r.Field)
	}
	for i, input := range spec.Inputs {
		_, hasField := input.Event.Field(r.Field)
		isStored := slices.ContainsFunc(spec.Holdings, func(h catalog.Holding) bool { return h.Record != "" && h.Input == i })
		if hasField && spec.Query != nil && !isStored && len(input.Event.ID) == 0 {
			r.note("%s has no id, so %s cannot delete its rows: what came of them goes only where it has %s, and totals do not fall",
				input.Event.Name, join.Name, r.Field)
		}
		if hasField && input.Event.Bucket != "" {
			r.note("the bucket %s keeps its own entries; purge their keys there", input.Event.Bucket)
		}
	}
}

func (r Report) isEmpty() bool {
	return !slices.ContainsFunc(r.counts, func(c *count) bool { return c.Rows > 0 })
}

// WriteCounts writes a line for each sort of row in each join.
func (r Report) WriteCounts(w io.Writer) error {
	if r.isEmpty() {
		_, err := fmt.Fprintf(w, "found nothing with %s = %q\n", term.Printable(r.Field), r.Value)
		return err
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	verb := map[bool]string{true: "would erase", false: "erased"}[r.IsSurvey]
	fmt.Fprintf(table, "%s the rows with %s = %q, and what came of them:\n", verb, term.Printable(r.Field), r.Value)
	for _, c := range slices.SortedStableFunc(slices.Values(r.counts), func(a, b *count) int { return strings.Compare(a.Join, b.Join) }) {
		if c.Rows > 0 {
			fmt.Fprintf(table, "  %s\t%s\t%s\n", c.Join, term.Printable(c.Label), term.Number(c.Rows))
		}
	}
	return table.Flush()
}

// WriteLimits writes what is left, and what no erasure can reach.
func (r Report) WriteLimits(w io.Writer) error {
	var text strings.Builder
	for _, line := range r.Remains {
		text.WriteString("not erased: " + term.Printable(line) + "\n")
	}
	for _, line := range r.Notes {
		text.WriteString("note: " + term.Printable(line) + "\n")
	}
	if !r.FromStream {
		text.WriteString("note: the messages stay in NATS, unless you add --from-stream\n")
	}
	text.WriteString("note: erasure cannot reach the WAL, backups, or what other consumers of the streams and the feeds have copied\n")
	_, err := io.WriteString(w, text.String())
	return err
}
