package pgjointest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/procedures"
)

const (
	// The sequence tells apart two messages that are alike.
	deadLettersSQL = `SELECT $1::text, coalesce(event, ''), reason, coalesce(field, ''), detail, coalesce(seq, 0),
		coalesce(body, convert_to(fields::text, 'UTF8'), '') FROM %s ORDER BY at, seq, detail`
	refusedSQL = `SELECT coalesce(string_agg(format('%s refuses the row %s of %s: %s', table_name, key, join_name, cause), E'\n'), '')
		FROM pgjoin.refused_rows`
	// expired is the one reason that is no fault of a message: the row waited in vain for a partner.
	expired = "expired"
)

// DeadLetter is a row of a join's dead_letters view. A column that is null there is empty here.
type DeadLetter struct {
	Join, Event string
	// Reason is invalid, unknown_type, no_key, late, future, failed or expired.
	Reason        string
	Field, Detail string
	// Seq is the message's sequence in its stream. Body is the message, or the row as JSON if no message is at fault.
	Seq  uint64
	Body string
}

func (d DeadLetter) String() string {
	cause := d.Detail
	if d.Field != "" {
		cause = d.Field + ": " + cause
	}
	verb := "rejected"
	if d.Reason == expired {
		verb = "dropped"
	}
	return term.Printable(fmt.Sprintf("%s %s %.500s as %s: %s", d.Join, verb, strings.TrimSpace(d.Event+" "+d.Body), d.Reason, cause))
}

// DeadLetters lists those of every join, each join's oldest first.
func (e *Env) DeadLetters() []DeadLetter {
	e.t.Helper()
	e.Sync()
	all, err := e.deadLetters()
	e.must(err)
	return all
}

func (e *Env) deadLetters() (all []DeadLetter, err error) {
	err = e.eachJoin(func(ctx context.Context, join *procedures.Join) error {
		rows, _ := e.workerPool.Query(ctx, fmt.Sprintf(deadLettersSQL, pgx.Identifier{join.Name, "dead_letters"}.Sanitize()), join.Name)
		var d DeadLetter
		var body []byte
		_, err := pgx.ForEachRow(rows, []any{&d.Join, &d.Event, &d.Reason, &d.Field, &d.Detail, &d.Seq, &body}, func() error {
			d.Body = string(body)
			all = append(all, d)
			return nil
		})
		return err
	})
	return all, err
}

// newRejections gives the dead letters that have come since the last call, but for the expired rows.
func (e *Env) newRejections() (fresh []DeadLetter, err error) {
	all, err := e.deadLetters()
	counts := map[DeadLetter]int{}
	for _, d := range all {
		if counts[d]++; counts[d] > e.seen[d] && d.Reason != expired {
			fresh = append(fresh, d)
		}
	}
	e.seen = counts
	return fresh, err
}

func (e *Env) checkRejections() error {
	rejected, err := e.newRejections()
	if err != nil || e.options.allowRejections {
		return err
	}
	if len(rejected) > 0 {
		const mostShown = 10
		var text strings.Builder
		for _, d := range rejected[:min(len(rejected), mostShown)] {
			fmt.Fprintln(&text, d)
		}
		if more := len(rejected) - mostShown; more > 0 {
			fmt.Fprintf(&text, "and %d more\n", more)
		}
		return errors.New(text.String() + "If that is expected, use SendRejected, or start with AllowRejections.")
	}
	ctx, cancel := e.context()
	defer cancel()
	refused, err := conn.Value[string](ctx, e.workerPool, refusedSQL)
	if refused != "" {
		return errors.New(refused + "\nIf that is expected, start with AllowRejections.")
	}
	return err
}
