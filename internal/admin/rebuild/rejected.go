package rebuild

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/admin/deadletters"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/term"
)

// rejections are a sort of dead letter that the new definition may accept.
type rejections struct {
	Event  string
	Reason catalog.Reason
}

// findRejections lists the events that a kind's expressions failed on, and those without a key or a time on a side that has become
// an outer one. A query's failed rows are stored, and so are tried again anyway.
func (r *rebuilding) findRejections(ctx context.Context) (found []rejections, err error) {
	for _, input := range r.next.Spec.Inputs {
		at := slices.IndexFunc(r.live.Spec.Inputs, func(old catalog.Input) bool { return old.Event.Name == input.Event.Name })
		if at < 0 || r.next.Spec.Query != nil {
			continue
		}
		rows, _ := r.Pool.Query(ctx, `SELECT DISTINCT event, reason FROM pgjoin._dead_letters
			WHERE join_name = $1 AND event = $2 AND (reason = 'failed' OR $4 AND (reason = 'no_key' OR reason = 'invalid' AND field = $3))`,
			r.Join, input.Event.Name, input.Event.Time, outerSides(input) > outerSides(r.live.Spec.Inputs[at]))
		if found, err = pgx.AppendRows(found, rows, pgx.RowToStructByPos[rejections]); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func outerSides(input catalog.Input) (count int) {
	for _, route := range input.Routes {
		if route.Outer {
			count++
		}
	}
	return count
}

// replayRejections gives a join that has started from stored rows those that the old one could not store.
func (r *rebuilding) replayRejections(ctx context.Context) error {
	if !r.seeded {
		return nil
	}
	sorts, err := r.findRejections(ctx)
	for i := 0; i < len(sorts) && err == nil; i++ {
		var report deadletters.Report
		report, err = deadletters.Replay(ctx, r.Pool, r.JetStream, r.Join, deadletters.Options{Event: sorts[i].Event, Reason: sorts[i].Reason})
		if left := report.Foreign + report.Late + report.Waiting; left > 0 {
			fmt.Fprintf(r.Meter, "warning: %s of %s that the old join rejected cannot be tried again; see `pgjoin dead-letters ls %s`\n",
				term.Count(left, "row"), sorts[i].Event, r.Join)
		}
	}
	if err != nil {
		return fmt.Errorf("%s is rebuilt, but the events that it had rejected were not tried again; run `pgjoin dead-letters replay %[1]s`: %w", r.Join, err)
	}
	return nil
}

// refuseFailures fails, unless forced, if a kind's new expressions have failed on stored rows. The row that is set aside for that
// need not be the one that a fresh join would reject, and takes its other results with it.
func (r *rebuilding) refuseFailures(ctx context.Context) error {
	if r.Force || r.next.Spec.Query != nil {
		return nil
	}
	var count int64
	var cause string
	err := r.Pool.QueryRow(ctx, `SELECT count(*), coalesce(min(detail), '') FROM (
		SELECT event, fields, detail FROM pgjoin._dead_letters WHERE join_name = $2 AND reason = 'failed' AND fields IS NOT NULL
		EXCEPT SELECT event, fields, detail FROM pgjoin._dead_letters WHERE join_name = $1) new`, r.Join, r.next.Name).Scan(&count, &cause)
	if err != nil || count == 0 {
		return err
	}
	return fmt.Errorf("%s is unchanged, because the new definition fails on %s, for example with: %s\n"+
		"%s.dead_letters has them. Correct the definition and migrate again, or add --force to rebuild without those rows and all their results",
		r.Join, term.Count(count, "stored row"), term.Printable(cause), r.next.Name)
}
