package ingest

import (
	"errors"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

func TestANewerSchemaRefusesTheBatchesOfARunningWorker(t *testing.T) {
	f := newFixture(t, shop)
	w, _ := f.run(Config{ID: "a"})
	f.orders(1, 3)
	f.await(ledger, "(3,3,0,0)")
	join := f.join()
	saved, err := join.Positions(t.Context(), 0)
	testenv.Must(f, err)

	f.Exec(`INSERT INTO pgjoin._own_migrations VALUES (9999, '9999_next.up.sql', '')`)
	f.orders(4, 6)
	if _, err := join.Apply(t.Context(), &procedures.Batch{From: saved[0], To: saved[0]}); !errors.Is(err, procedures.ErrRefused) {
		t.Errorf("a batch from before the migration gave %v", err)
	}
	if _, err := procedures.Load(t.Context(), f.Pool); !errors.Is(err, migrations.ErrSchemaVersion) {
		t.Errorf("loading the joins again gave %v", err)
	}
	testenv.Await(t, "the worker's heartbeat is refused", func() bool {
		return errors.Is(w.supervisor.Load().health(), migrations.ErrSchemaVersion)
	})
	if err := w.Ready(t.Context()); err == nil || !strings.Contains(err.Error(), "version 9999 of pgjoin's schema, newer than this worker's") {
		t.Errorf("Ready gave %v", err)
	}
	f.expect(`SELECT owner FROM pgjoin.lanes`, "()")
	f.expect(ledger, "(3,3,0,0)")

	f.Exec(`DELETE FROM pgjoin._own_migrations WHERE version = 9999`)
	f.await(ledger, "(6,6,0,0)")
}

func TestAJoinFromANewerReleaseIsNotRun(t *testing.T) {
	for newer, want := range map[string]string{
		`{"versions": {"functions": 99, "layout": 1, "wire": 2}}`: "paid has functions 99, layout 1, wire 2, newer than this program's",
		`{"version": 99}`: "paid has a spec of version 99, newer than this program's",
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t, shop)
			f.orders(1, 3)
			f.Exec(`UPDATE pgjoin._joins SET spec = spec || '` + newer + `'`)
			f.run(Config{ID: "a"})
			f.await(`SELECT last_error LIKE '%newer than%: upgrade pgjoin' FROM pgjoin.lanes`, "(t)")
			if err := f.tryDrain(f.worker(Config{})); !errors.Is(err, procedures.ErrTooNew) || !strings.Contains(err.Error(), want) {
				t.Errorf("Drain gave %v", err)
			}
			f.expect(ledger, "(0,0,0,0)")
		})
	}
}

func TestABatchInAnotherWireFormIsRefused(t *testing.T) {
	f := newFixture(t, shop)
	join := f.join()
	saved, err := join.Positions(t.Context(), 0)
	testenv.Must(f, err)
	join.Spec.Versions.Wire = 1
	_, err = join.Apply(t.Context(), &procedures.Batch{From: saved[0], To: saved[0], Ignored: 1})
	if err == nil || !strings.Contains(err.Error(), "this program sent version 1: upgrade pgjoin") {
		t.Errorf("got %v", err)
	}
	f.expect(ledger, "(0,0,0,0)")
}
