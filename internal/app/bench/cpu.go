package bench

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// CPU is processor time, user and system, in the unit that its holder names. Nil stands for what cannot be measured.
type CPU struct {
	Worker *float64 `json:"worker"`
	// NATS is the benchmark's own process, in which a private NATS runs.
	NATS *float64 `json:"nats"`
	// ReaderAndNATS replaces the two above for the floor, whose reader runs in that process too.
	ReaderAndNATS *float64 `json:"reader_and_nats,omitempty"`
	// Postgres is the whole server, or the coordinator of a Citus cluster.
	Postgres *float64 `json:"postgres"`
	// Nodes is the sum of EachNode.
	Nodes    *float64  `json:"nodes,omitempty"`
	EachNode []float64 `json:"each_node,omitempty"`
}

// cpuSpan is a measurement under way. It holds the seconds that each process had used at its start.
type cpuSpan struct {
	servers  *servers
	own      float64
	postgres []float64
}

func (s *servers) startCPU(ctx context.Context) (span cpuSpan, err error) {
	span.servers = s
	if span.postgres, err = s.postgresSeconds(); err != nil {
		return cpuSpan{}, err
	}
	// Read last here and first at the end, so that the search for Postgres's processes does not count as NATS.
	span.own, err = processSeconds(ctx, os.Getpid())
	return span, err
}

// stop gives the seconds used since the start, times scale. A nil worker means a reader inside this process.
func (span cpuSpan) stop(ctx context.Context, worker *time.Duration, scale float64) (CPU, error) {
	own, err := processSeconds(ctx, os.Getpid())
	if err != nil {
		return CPU{}, err
	}
	postgres, err := span.servers.postgresSeconds()
	if err != nil {
		return CPU{}, err
	}
	var cpu CPU
	own = (own - span.own) * scale
	switch private := span.servers.privateNATS; {
	case worker == nil && private:
		cpu.ReaderAndNATS = &own
	case worker == nil:
		cpu.Worker = &own
	default:
		cpu.Worker = new(worker.Seconds() * scale)
		if private {
			cpu.NATS = &own
		}
	}
	var nodes float64
	for i, seconds := range postgres {
		used := (seconds - span.postgres[i]) * scale
		if i == 0 {
			cpu.Postgres = &used
			continue
		}
		nodes += used
		cpu.Nodes, cpu.EachNode = &nodes, append(cpu.EachNode, used)
	}
	return cpu, nil
}

func (s *servers) postgresSeconds() ([]float64, error) {
	seconds := make([]float64, len(s.postmasters))
	for i, p := range s.postmasters {
		var err error
		if seconds[i], err = p.seconds(); err != nil {
			return nil, fmt.Errorf("read Postgres's CPU time: %w", err)
		}
	}
	return seconds, nil
}

func processSeconds(ctx context.Context, pid int) (float64, error) {
	times, err := (&process.Process{Pid: int32(pid)}).TimesWithContext(ctx)
	if err != nil {
		return 0, fmt.Errorf("read the CPU time of process %d: %w", pid, err)
	}
	return times.User + times.System, nil
}

// cpuRow is a line of a cpuTable.
type cpuRow struct {
	name string
	CPU
}

func cpuTable(unit string, rows ...cpuRow) string {
	postgres := "Postgres"
	if rows[0].Nodes != nil {
		postgres = "coordinator\tall nodes\teach node"
	}
	lines := []string{unit + "\tworker\tNATS\t" + postgres}
	for _, row := range rows {
		cells := []string{row.name, cpuCell(row.Worker), cpuCell(row.NATS), cpuCell(row.Postgres)}
		if row.ReaderAndNATS != nil {
			cells[1] = cpuCell(row.ReaderAndNATS) + " with NATS"
		}
		if row.Nodes != nil {
			cells = append(cells, cpuCell(row.Nodes), strings.Trim(fmt.Sprintf("%.2f", row.EachNode), "[]"))
		}
		lines = append(lines, strings.Join(cells, "\t"))
	}
	return aligned(lines...)
}

func cpuCell(figure *float64) string {
	if figure == nil {
		return "-"
	}
	return fmt.Sprintf("%.2f", *figure)
}
