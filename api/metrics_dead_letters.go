package api

import (
	"context"
	_ "embed"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

var (
	//go:embed metrics_dead_letters.sql
	newDeadLettersSQL string
	//go:embed metrics_newest.sql
	newestDeadLetterSQL string
)

// deadLettersPerScrape bounds what a scrape reads of one partition. The next scrape counts the rest.
const deadLettersPerScrape = 20_000

var deadLetterReasons = []catalog.Reason{
	catalog.Invalid, catalog.UnknownType, catalog.NoKey, catalog.Late, catalog.Future, catalog.Expired, catalog.Failed,
}

// deadLetterTally counts the dead letters written since it started, reading each once, however many are kept.
// Only the table has them all: Postgres finds the late and expired ones without the worker's knowledge.
type deadLetterTally struct {
	mu sync.Mutex
	// marks are the newest ids counted, or found at the start. Ids rise within a partition, but on Citus not across them.
	marks  map[joinPartition]int64
	counts map[joinReason]int64
}

type joinPartition struct {
	join      string
	partition int
}

type joinReason struct {
	join   string
	reason catalog.Reason
}

func (t *deadLetterTally) update(ctx context.Context, pool *pgxpool.Pool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	newest := map[joinPartition]int64{}
	var place joinPartition
	var id int64
	rows, _ := pool.Query(ctx, newestDeadLetterSQL)
	if _, err := pgx.ForEachRow(rows, []any{&place.join, &place.partition, &id}, func() error {
		newest[place] = id
		return nil
	}); err != nil {
		return err
	}
	if t.marks == nil {
		t.marks, t.counts = newest, map[joinReason]int64{}
	}
	for place, id := range newest {
		if id > t.marks[place] {
			if err := t.countNew(ctx, pool, place); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *deadLetterTally) countNew(ctx context.Context, pool *pgxpool.Pool, place joinPartition) error {
	rows, _ := pool.Query(ctx, newDeadLettersSQL, place.join, place.partition, t.marks[place], deadLettersPerScrape)
	groups, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct {
		Reason        catalog.Reason
		Count, Newest int64
	}])
	for _, g := range groups {
		t.marks[place] = max(t.marks[place], g.Newest)
		t.counts[joinReason{place.join, g.Reason}] += g.Count
	}
	return err
}

func (t *deadLetterTally) count(join string, reason catalog.Reason) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[joinReason{join, reason}]
}
