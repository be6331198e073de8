package procedures_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/ttl"
)

const pagesRead = `SELECT sum(heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read) FROM pg_statio_user_tables`

func TestCallsReadNoMorePagesAfterManyUnderAHeldSnapshot(t *testing.T) {
	t.Parallel()
	f := newPlanFixture(t, planCase{settings: "kind: one_to_many, left: a, how: left, changes: true", oneLeft: true})
	held, err := testenv.Session(t, f.URL).Pool.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	testenv.Must(t, err)
	defer func() { _ = held.Rollback(t.Context()) }()
	_, err = held.Exec(t.Context(), "SELECT FROM j.results")
	testenv.Must(t, err)

	// Each call stores a pair, and the sweep after it frees the one from a day before.
	work := func(calls int) {
		for range calls {
			f.now = f.now.Add(time.Hour)
			f.pairs += f.pairs % 2
			f.insert(1)
			f.flush()
			_, err := ttl.Drain(t.Context(), f.join, ttl.DefaultLimit)
			testenv.Must(t, err)
		}
	}
	f.Exec(`SELECT pgjoin.set_ttl('j', ttl, 'forever') FROM unnest('{results,changes}'::text[]) ttl`)
	pagesOfCalls := func() int {
		count := func() int {
			f.Exec("SELECT pg_stat_force_next_flush()")
			return f.Number(pagesRead)
		}
		before := count()
		work(32)
		return count() - before
	}
	work(64)
	early := pagesOfCalls()
	work(600)
	if late := pagesOfCalls(); early == 0 || late > 2*early {
		t.Errorf("32 calls read %d pages at first, and %d after 600 more", early, late)
	}
}
