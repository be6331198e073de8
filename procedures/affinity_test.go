package procedures_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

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
	sessions := make([]*pgxpool.Conn, count)
	for i := range sessions {
		sessions[i], err = db.Pool.Acquire(t.Context())
		testenv.Must(t, err)
	}
	for _, session := range sessions {
		session.Release()
	}

	affinity := new(procedures.Affinity)
	for range 2 * count {
		for _, join := range joins {
			join.Affinity = affinity
			_, err := join.Sweep(t.Context(), 0, 1)
			testenv.Must(t, err)
		}
	}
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
