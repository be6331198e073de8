// Package check tells what the joins would reject in files of events, without a server.
package check

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/publish"
	"github.com/pgjoin/pgjoin/internal/term"
)

// Past mostGroups, further problems are told apart by their reason alone. A file can hold any number of event names.
const mostGroups = 100

// Report is what was found in the inputs.
type Report struct {
	Events, Rejected int64
	groups           []*group
	byCause          map[cause]*group
	warnings         []string
}

type cause struct {
	event, field string
	reason       catalog.Reason
	wording      string
}

type group struct {
	title string
	count int64
	first publish.Problem
}

// Files decodes the inputs as the joins will. It tells progress how many it has read.
func Files(ctx context.Context, inputs *publish.Inputs, progress func(events int64)) (*Report, error) {
	r := &Report{byCause: map[cause]*group{}}
	summary, err := inputs.Inspect(ctx, publish.Options{
		Rejected: r.add,
		Warn:     func(text string) { r.warnings = append(r.warnings, text) },
		Progress: func(p publish.Progress) { progress(p.Sent) },
	})
	if err != nil {
		return nil, err
	}
	r.Events, r.Rejected = summary.Sent, summary.Rejected
	slices.SortStableFunc(r.groups, func(a, b *group) int { return cmp.Compare(b.count, a.count) })
	return r, nil
}

func (r *Report) add(p publish.Problem) {
	c := cause{p.Event, p.Field, p.Reason, wording(p.Rejection)}
	if r.byCause[c] == nil && len(r.groups) >= mostGroups {
		c = cause{event: "others", reason: p.Reason}
	}
	g := r.byCause[c]
	if g == nil {
		g = &group{title: string(c.reason), first: p}
		if subject := strings.Trim(c.event+"."+c.field, "."); subject != "" {
			g.title += ": " + subject
		}
		r.byCause[c], r.groups = g, append(r.groups, g)
	}
	g.count++
}

var (
	// A detail about a field opens with the value, which is cut short when it is long.
	leadingValue = regexp.MustCompile(`^("(\\.|[^"\\])*"|.*?(…|\.\.\.)|[\[{].*[\]}]|\S+) `)
	particulars  = regexp.MustCompile(`"(\\.|[^"\\])*"|\d+|: .*`)
)

// wording is a rejection's detail without what differs from one record to the next.
func wording(r catalog.Rejection) string {
	detail := r.Detail
	if r.Field != "" {
		detail = leadingValue.ReplaceAllString(detail, "")
	}
	return particulars.ReplaceAllString(detail, "")
}

// String lists the problems, the commonest first, then the warnings and the totals.
func (r *Report) String() string {
	var text strings.Builder
	for _, g := range r.groups {
		fmt.Fprintf(&text, "%s (%s)\n  first at %s\n", term.Printable(g.title), term.Count(g.count, "event"),
			term.Printable(g.first.Place.String()+": "+g.first.Detail))
	}
	for _, warning := range r.warnings {
		fmt.Fprintln(&text, term.Printable("warning: "+warning))
	}
	fmt.Fprintf(&text, "checked %s, %s would be rejected\n", term.Count(r.Events, "event"), term.Number(r.Rejected))
	return text.String()
}
