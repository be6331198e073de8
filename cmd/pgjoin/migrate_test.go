package main

import (
	"os"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestAProjectGoesFromInitToADatabaseAndBack(t *testing.T) {
	t.Setenv("DATABASE_URL", testenv.Database(t))
	t.Chdir(t.TempDir())
	expect := func(line string, code int, text string) {
		t.Helper()
		var output strings.Builder
		root := newRootCommand()
		root.SetArgs(strings.Fields(line))
		root.SetOut(&output)
		root.SetErr(&output)
		if got := execute(t.Context(), root); got != code || !strings.Contains(output.String(), text) {
			t.Fatalf("pgjoin %s: want exit %d and %q, got exit %d and:\n%s", line, code, text, got, &output)
		}
	}

	expect("init", 0, "wrote joins.yaml")
	expect("init", exitFailure, "left as it is")
	expect("migrate up --dir typo", exitFailure, "typo")
	expect("migrate up", 0, "0001_catalog.up.sql (pgjoin's own)")
	expect("generate --check", exitFailure, "create order_totals")
	expect("generate --check --amend", exitUsage, "writes nothing")
	expect("generate", 0, "0001_create_order_totals.up.sql")
	expect("generate", 0, "nothing changed")
	expect("generate --check", 0, "nothing changed")
	expect("migrate status", 0, "pending")
	expect("migrate up", 0, "applied 0001_create_order_totals.up.sql")
	expect("migrate up", 0, "up to date")

	byHand := []byte("SELECT pgjoin.set_ttl('order_totals', 'state', '2 hours');")
	testenv.Must(t, os.WriteFile("migrations/0002_longer.up.sql", byHand, 0o666))
	expect("migrate up", 0, "applied 0002_longer.up.sql")
	expect("migrate down --steps 0", exitUsage, "at least 1")
	expect("migrate down", 0, "its changes stay")
	expect("migrate down", exitFailure, "--drop-data")
	expect("migrate down --drop-data", 0, "0001_create_order_totals.down.sql")
	expect("migrate down", 0, "nothing to undo")
	expect("migrate", exitUsage, "up, down or status")
}
