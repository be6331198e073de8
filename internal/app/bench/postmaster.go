package bench

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/procfs"
)

// ticksPerSecond is the unit of the times under /proc, on every architecture that Go runs on.
const ticksPerSecond = 100

// postmaster is the first process of a Postgres server on this machine. Only Linux shows what its children used.
type postmaster struct{ procfs.Proc }

// findPostmaster fails if the server's processes cannot be seen from here.
func findPostmaster(ctx context.Context, pool *pgxpool.Pool) (postmaster, error) {
	var pid int
	var client string
	err := pool.QueryRow(ctx, `SELECT pg_backend_pid(), coalesce('(' || inet_client_port() || ')', '[local]')`).
		Scan(&pid, &client)
	if err != nil {
		return postmaster{}, err
	}
	backend, err := procfs.NewProc(pid)
	if err != nil {
		return postmaster{}, err
	}
	// The number may come from another machine or a container. A backend's title names its client.
	words, err := backend.CmdLine()
	if title := strings.Join(words, " "); err != nil || !strings.HasPrefix(title, "postgres:") || !strings.Contains(title, client) {
		return postmaster{}, fmt.Errorf("process %d of this machine is not the server's", pid)
	}
	stat, err := backend.Stat()
	if err != nil {
		return postmaster{}, err
	}
	parent, err := procfs.NewProc(stat.PPID)
	return postmaster{parent}, err
}

// seconds is the CPU time of the server since its start, with that of the children that have exited.
func (p postmaster) seconds() (float64, error) {
	const attempts = 100
	for range attempts {
		before, err := p.Stat()
		if err != nil {
			return 0, err
		}
		all, err := procfs.AllProcs()
		if err != nil {
			return 0, err
		}
		total := ticks(before)
		for _, other := range all {
			if stat, err := other.Stat(); err == nil && stat.PPID == p.PID {
				total += ticks(stat)
			}
		}
		after, err := p.Stat()
		if err != nil {
			return 0, err
		}
		// A child that was reaped meanwhile has moved its time to the parent, and may have been missed.
		if after.CUTime == before.CUTime && after.CSTime == before.CSTime {
			return float64(total) / ticksPerSecond, nil
		}
	}
	return 0, errors.New("its processes come and go too quickly to be added up")
}

func ticks(stat procfs.ProcStat) int {
	return int(stat.UTime+stat.STime) + stat.CUTime + stat.CSTime
}

// findPostmasters finds all of the servers or none.
func (s *servers) findPostmasters(ctx context.Context) {
	for _, server := range s.postgres {
		p, err := findPostmaster(ctx, server.admin)
		if err != nil {
			s.Log.Warn("Postgres's CPU time is left out, since its processes cannot be found", "cause", err)
			s.postmasters = nil
			return
		}
		s.postmasters = append(s.postmasters, p)
	}
}
