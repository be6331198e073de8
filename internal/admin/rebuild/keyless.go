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

// keyless is a sort of dead letter that would now be an unmatched result, since its side has become an outer one.
type keyless struct {
	Event  string
	Reason catalog.Reason
}

// findKeyless lists those that the join has. A time that is null makes an event invalid.
func (r *rebuilding) findKeyless(ctx context.Context) (found []keyless, err error) {
	for _, input := range r.next.Spec.Inputs {
		at := slices.IndexFunc(r.live.Spec.Inputs, func(old catalog.Input) bool { return old.Event.Name == input.Event.Name })
		if at < 0 || outerSides(input) <= outerSides(r.live.Spec.Inputs[at]) {
			continue
		}
		rows, _ := r.Pool.Query(ctx, `SELECT DISTINCT event, reason FROM pgjoin._dead_letters
			WHERE join_name = $1 AND event = $2 AND (reason = 'no_key' OR reason = 'invalid' AND field = $3)`, r.Join, input.Event.Name, input.Event.Time)
		if found, err = pgx.AppendRows(found, rows, pgx.RowToStructByPos[keyless]); err != nil {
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

// replayKeyless gives a join that has started from stored rows those that the old one could not store.
func (r *rebuilding) replayKeyless(ctx context.Context) error {
	if !r.seeded {
		return nil
	}
	sorts, err := r.findKeyless(ctx)
	for i := 0; i < len(sorts) && err == nil; i++ {
		var report deadletters.Report
		report, err = deadletters.Replay(ctx, r.Pool, r.JetStream, r.Join, deadletters.Options{Event: sorts[i].Event, Reason: sorts[i].Reason})
		if left := report.Foreign + report.Late + report.Waiting; left > 0 {
			fmt.Fprintf(r.Meter, "warning: %s of %s had no key or no time, and could not be made unmatched results; see `pgjoin dead-letters ls %s`\n",
				term.Count(left, "row"), sorts[i].Event, r.Join)
		}
	}
	if err != nil {
		return fmt.Errorf("%s is rebuilt, but its events without a key are still dead letters; run `pgjoin dead-letters replay %[1]s`: %w", r.Join, err)
	}
	return nil
}
