package workload

import (
	"context"
	"os"
	"os/exec"

	"github.com/pgjoin/pgjoin/internal/app/worker"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

// Process is a child that ends when its standard input closes, so that none outlives a test that is killed.
type Process = worker.Process

// Start runs a command until the test ends, with its output in the log.
func (r *Rig) Start(cmd *exec.Cmd) *Process {
	cmd.Stdout, cmd.Stderr = r.log, r.log
	p, err := worker.Start(context.Background(), cmd)
	testenv.Must(r.t, err)
	r.t.Cleanup(p.Kill)
	return p
}

// Signal fails the test if the process has ended.
func (r *Rig) Signal(p *Process, signal os.Signal) {
	if err := p.Cmd.Process.Signal(signal); err != nil {
		r.t.Fatalf("%s has ended of its own accord: %v", p.Cmd, err)
	}
}

// End sends a signal, and waits until the process is over.
func (r *Rig) End(p *Process, signal os.Signal) {
	r.Signal(p, signal)
	r.Await("a process to end", p.Ended)
}

// StartWorker starts a worker, which may reach the servers by another way than the test does.
func (r *Rig) StartWorker(id, databaseURL, natsURL string, flags ...string) *Process {
	return r.Start(worker.Command(r.Binary, databaseURL, natsURL, nil, append([]string{"--id", id}, flags...)...))
}
