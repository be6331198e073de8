package bench

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

func onPrivateServers(t *testing.T) Options {
	return Options{Load: Load{Events: 300}, Runs: 1, Log: slog.New(slog.DiscardHandler), Stderr: term.New(t.Output())}
}

func TestPostgresCPUIncludesSessionsThatHaveEnded(t *testing.T) {
	s, err := openServers(t.Context(), onPrivateServers(t))
	testenv.Must(t, err)
	defer func() {
		if err := s.close(); err != nil {
			t.Error(err)
		}
	}()
	span, err := s.startCPU(t.Context())
	testenv.Must(t, err)
	conn, err := pgx.Connect(t.Context(), s.postgres[0].url)
	testenv.Must(t, err)
	if _, err := conn.Exec(t.Context(), "SELECT count(md5(n::text)) FROM generate_series(1, 500000) n"); err != nil {
		t.Fatal(err)
	}
	pid := int(conn.PgConn().PID())
	session, err := processSeconds(t.Context(), pid)
	if err = errors.Join(err, conn.Close(t.Context())); err != nil {
		t.Fatal(err)
	}
	for err == nil {
		_, err = processSeconds(t.Context(), pid)
	}
	cpu, err := span.stop(t.Context(), nil, 1)
	if err != nil || cpu.Postgres == nil || cpu.ReaderAndNATS == nil {
		t.Fatalf("got %+v, %v", cpu, err)
	}
	// Half leaves room for rounding to ticks.
	if session == 0 || *cpu.Postgres < session/2 {
		t.Errorf("the server used %v s, and its session alone %v s", *cpu.Postgres, session)
	}
}
