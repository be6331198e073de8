package procedures_test

import (
	"errors"
	"fmt"
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testjoin"
	"github.com/pgjoin/pgjoin/procedures"
)

func TestEachJoinsPlansStayInOneBackend(t *testing.T) {
	t.Parallel()
	const count = 3
	yaml := planEvents + "joins:\n"
	for i := range count {
		yaml += fmt.Sprintf("  j%d: {kind: equi, left: a, right: b, key: [k], partitions: 1}\n", i)
	}
	url := testenv.Database(t)
	testjoin.Install(t, url, yaml)
	db := testenv.Connect(t, url)
	joins, err := procedures.Load(t.Context(), db.Pool)
	testenv.Must(t, err)
	// The first calls come at once, so each takes a connection of its own.
	blocker, err := testenv.Session(t, url).Pool.Begin(t.Context())
	testenv.Must(t, err)
	_, err = blocker.Exec(t.Context(), "SELECT pgjoin._lock_join(name) FROM pgjoin._joins")
	testenv.Must(t, err)
	affinity := new(procedures.Affinity)
	var calls errgroup.Group
	for _, join := range joins {
		join.Affinity = affinity
		calls.Go(func() error {
			_, err := join.Sweep(t.Context(), 0, 1)
			return err
		})
	}
	db.Await("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'", strconv.Itoa(count))
	testenv.Must(t, errors.Join(blocker.Rollback(t.Context()), calls.Wait()))

	for range 2 * count {
		for _, join := range joins {
			_, err := join.Sweep(t.Context(), 0, 1)
			testenv.Must(t, err)
		}
	}
	affinity.Release()
	var serving int
	for _, session := range db.Pool.AcquireAllIdle(t.Context()) {
		var compiled int
		err := session.QueryRow(t.Context(), `SELECT count(*) FROM pg_backend_memory_contexts WHERE ident ~ '^j\d\.sweep\('`).Scan(&compiled)
		session.Release()
		if testenv.Must(t, err); compiled > 1 {
			t.Errorf("a backend has the plans of %d joins", compiled)
		}
		serving += compiled
	}
	if serving != count {
		t.Errorf("the backends have %d sets of plans, want %d", serving, count)
	}
}
