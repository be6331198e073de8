package bench

import (
	"context"
	_ "embed"
	"fmt"
	"runtime"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
)

// Machine is what the figures depend on. The hardware is the reader's, which outside servers need not share.
type Machine struct {
	Platform string `json:"platform"`
	CPU      string `json:"cpu"`
	Cores    int    `json:"cores"`
	Memory   uint64 `json:"memory_bytes"`
	Go       string `json:"go"`
	NATS     string `json:"nats"`
	Postgres string `json:"postgres"`
	Citus    string `json:"citus,omitempty"`
	Nodes    int    `json:"citus_nodes,omitempty"`

	Fsync             string `json:"fsync"`
	SynchronousCommit string `json:"synchronous_commit"`
	SharedBuffers     string `json:"shared_buffers"`
	MaxWALSize        string `json:"max_wal_size"`
}

//go:embed machine.sql
var machineQuery string

func (s *servers) machine(ctx context.Context) (Machine, error) {
	m := Machine{
		Platform: runtime.GOOS + "/" + runtime.GOARCH, CPU: "unknown processor", Cores: runtime.GOMAXPROCS(0),
		Go: runtime.Version(), NATS: s.js.Conn().ConnectedServerVersion(),
	}
	// A system that hides its hardware can still be measured.
	if processors, err := cpu.InfoWithContext(ctx); err == nil && len(processors) > 0 && processors[0].ModelName != "" {
		m.CPU = processors[0].ModelName
	}
	if memory, err := mem.VirtualMemoryWithContext(ctx); err == nil {
		m.Memory = memory.Total
	}
	err := s.postgres[0].admin.QueryRow(ctx, machineQuery).
		Scan(&m.Postgres, &m.Fsync, &m.SynchronousCommit, &m.SharedBuffers, &m.MaxWALSize)
	if err != nil {
		return Machine{}, fmt.Errorf("read Postgres's settings: %w", err)
	}
	if m.Nodes = len(s.postgres) - 1; s.onCitus() {
		const query = `SELECT default_version FROM pg_available_extensions WHERE name = 'citus'`
		if err := s.postgres[0].admin.QueryRow(ctx, query).Scan(&m.Citus); err != nil {
			return Machine{}, fmt.Errorf("read Citus's version: %w", err)
		}
	}
	return m, nil
}

func (m Machine) describe() string {
	text := fmt.Sprintf("%s, %d cores of %s, %.1f GB, %s\n"+
		"NATS %s, PostgreSQL %s (fsync %s, synchronous_commit %s, shared_buffers %s, max_wal_size %s)",
		m.Platform, m.Cores, m.CPU, float64(m.Memory)/1e9, m.Go,
		m.NATS, m.Postgres, m.Fsync, m.SynchronousCommit, m.SharedBuffers, m.MaxWALSize)
	if m.Nodes > 0 {
		text += fmt.Sprintf("\nCitus %s on this machine, nodes: %d", m.Citus, m.Nodes)
	}
	return text
}
