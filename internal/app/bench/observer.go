package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// pollPause keeps the observer from taking a core from what it watches. It limits the resolution.
	pollPause = 500 * time.Microsecond
	// pollLimit keeps a poll cheap when a reader is far behind.
	pollLimit = 1000
)

// probe is an event that has been sent and is to be looked for.
type probe struct {
	id  string
	due time.Time
}

// observe gives, for each probe, the time from when it was due until query returned its id. It uses a session of
// its own, and returns once probes is closed and all have been seen.
func observe(ctx context.Context, db *scratch, query string, probes <-chan probe) ([]time.Duration, error) {
	conn, err := pgx.Connect(ctx, db.url)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(ctx) }()
	// The plan is made once, while the table is still empty, and has to suit a full one.
	if _, err := conn.Exec(ctx, "SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan; SET jit = off"); err != nil {
		return nil, err
	}
	var waiting []probe
	var latencies []time.Duration
	for {
		for len(waiting) == 0 || len(waiting) < pollLimit && len(probes) > 0 {
			next, open := <-probes
			if !open {
				return latencies, nil
			}
			waiting = append(waiting, next)
		}
		if time.Since(waiting[0].due) > patience {
			return nil, fmt.Errorf("an event is still not visible after %s; lower --rate", patience)
		}
		seen, err := poll(ctx, conn, query, waiting)
		if err != nil {
			return nil, fmt.Errorf("look for the events: %w", err)
		}
		now := time.Now()
		waiting = slices.DeleteFunc(waiting, func(p probe) bool {
			if seen[p.id] {
				latencies = append(latencies, now.Sub(p.due))
			}
			return seen[p.id]
		})
		if err := sleep(ctx, pollPause); err != nil {
			return nil, err
		}
	}
}

func poll(ctx context.Context, conn *pgx.Conn, query string, probes []probe) (map[string]bool, error) {
	ids := make([]string, len(probes))
	for i, p := range probes {
		ids[i] = p.id
	}
	seen := map[string]bool{}
	var id string
	rows, _ := conn.Query(ctx, query, ids)
	_, err := pgx.ForEachRow(rows, []any{&id}, func() error { seen[id] = true; return nil })
	return seen, err
}
