// Package verify checks what a join has stored against what can be worked out afresh.
package verify

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/procedures"
)

// Run writes what was checked, and fails if any rows differ.
func Run(ctx context.Context, url, name string, w io.Writer) error {
	pool, err := conn.Postgres(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	join, err := procedures.Find(ctx, pool, name)
	if err != nil {
		return err
	}
	if join.Spec.Query == nil && len(join.Mirrors()) == 0 {
		return fmt.Errorf("%s is not a query and reads no table, so it cannot be verified", name)
	}
	checks, remedy, err := check(ctx, join)
	if err != nil {
		return fmt.Errorf("verify %s: %w", name, err)
	}
	var text strings.Builder
	var wrong, checked int64
	for _, c := range checks {
		if wrong += c.Missing + c.Unexpected; c.Skipped == "" {
			checked++
		}
		for _, line := range describe(c) {
			text.WriteString(term.Printable(line) + "\n")
		}
	}
	if checked == 0 {
		fmt.Fprintf(&text, "%s: no table could be checked\n", name)
	} else if wrong == 0 {
		fmt.Fprintf(&text, "%s: checked %d of %s, and found no difference\n", name, checked, term.Count(int64(len(checks)), "table"))
	}
	if _, err := io.WriteString(w, text.String()); err != nil || wrong == 0 {
		return err
	}
	return fmt.Errorf("%s differs in %s; %s", name, term.Count(wrong, "row"), remedy)
}

// check compares the user's tables with their mirrors, and a query's tables with each other.
func check(ctx context.Context, join *procedures.Join) (checks []procedures.Check, remedy string, err error) {
	remedy = "`pgjoin generate --rebuild " + join.Name + "` makes it afresh"
	for _, mirror := range join.Mirrors() {
		c, err := mirror.Verify(ctx)
		if err != nil {
			return nil, "", err
		}
		if checks = append(checks, c); c.Missing+c.Unexpected > 0 {
			remedy = "a table was written to without its trigger, which `pgjoin resync " + join.Name + "` repairs"
		}
	}
	if join.Spec.Query == nil {
		return checks, remedy, nil
	}
	own, err := join.Verify(ctx)
	return append(checks, own...), remedy, err
}

func describe(c procedures.Check) []string {
	switch {
	case c.Skipped != "":
		return []string{c.Table + ": not checked, since " + c.Skipped}
	case c.Missing+c.Unexpected == 0:
		return []string{c.Table + ": right"}
	}
	lines := []string{fmt.Sprintf("%s: %d missing, %d unexpected", c.Table, c.Missing, c.Unexpected)}
	for _, row := range c.Rows {
		lines = append(lines, "  "+row)
	}
	return lines
}
