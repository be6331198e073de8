package bench

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/pgjoin/pgjoin/internal/admin/generate"
	"github.com/pgjoin/pgjoin/internal/app/worker"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/migrations"
)

const memoryEvery = 20 * time.Millisecond

func (s *servers) workerTrial(j job, b backlog, flags ...string) trial {
	return trial{
		events:  b.events,
		prepare: func(ctx context.Context, db *scratch) error { return j.install(ctx, db, b) },
		drain:   func(ctx context.Context, db *scratch) (workerUsage, error) { return s.runWorker(ctx, db, flags) },
		check:   func(ctx context.Context, db *scratch) error { return j.check(ctx, db.pool, b) },
	}
}

func (j job) install(ctx context.Context, db *scratch, b backlog) error {
	// A definition finds its SQL files beside itself.
	dir, err := os.MkdirTemp("", "pgjoin-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	for name, text := range j.sqlFiles {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	file, err := definition.Parse(filepath.Join(dir, j.name+".yaml"), []byte(j.definition+b.sources()))
	if err != nil {
		return err
	}
	for n := 1; n <= j.copies; n++ {
		twin := file.Joins[0]
		twin.Name += "_" + strconv.Itoa(n)
		file.Joins = append(file.Joins, twin)
	}
	files, err := generate.Initial(file)
	if err != nil {
		return err
	}
	_, err = migrations.Up(ctx, db.url, files)
	return err
}

// workerUsage is empty for the floor, which is not a process of its own.
type workerUsage struct {
	peakMemory uint64
	cpu        *time.Duration
}

func (s *servers) startWorker(ctx context.Context, db *scratch, flags ...string) (*worker.Process, error) {
	// With logs in JSON, a worker shows no progress of its own.
	flags = append([]string{"--log-level=warn", "--log-format=json"}, flags...)
	cmd := worker.Command(s.Binary, db.url, s.NATSURL, worker.Environ(s.privateNATS), flags...)
	cmd.Stderr = s.Stderr
	return worker.Start(ctx, cmd)
}

// runWorker returns once a worker process has drained the database's join.
func (s *servers) runWorker(ctx context.Context, db *scratch, flags []string) (used workerUsage, err error) {
	child, err := s.startWorker(ctx, db, append([]string{"--drain"}, flags...)...)
	if err != nil {
		return workerUsage{}, err
	}
	err = watchMemory(ctx, child.Cmd.Process.Pid, &used.peakMemory, func(context.Context) error { return child.Wait() })
	if err != nil {
		return workerUsage{}, fmt.Errorf("the worker failed: %w", cmp.Or(ctx.Err(), err))
	}
	used.cpu = new(child.Cmd.ProcessState.UserTime() + child.Cmd.ProcessState.SystemTime())
	return used, nil
}

// watchMemory raises peak to a process's resident bytes while do runs. Those are sampled because Linux's figure at exit
// starts from the parent's peak, which here includes NATS.
func watchMemory(ctx context.Context, pid int, peak *uint64, do func(context.Context) error) error {
	return beside(ctx, func(ctx context.Context) error {
		for sleep(ctx, memoryEvery) == nil {
			*peak = max(*peak, memoryOf(pid))
		}
		return nil
	}, do)
}

// memoryOf gives a process's resident bytes, or 0 once it has gone.
func memoryOf(pid int) uint64 {
	memory, err := (&process.Process{Pid: int32(pid)}).MemoryInfo()
	if err != nil {
		return 0
	}
	return memory.RSS
}
