package workload

import (
	"os"
	"os/exec"
)

// Process is a child that ends when its standard input closes, so that none outlives a test that is killed.
type Process struct {
	Cmd  *exec.Cmd
	done chan struct{}
}

// Start runs a command until the test ends, with its output in the log.
func (r *Rig) Start(cmd *exec.Cmd) *Process {
	cmd.Stdout, cmd.Stderr = r.log, r.log
	_, err := cmd.StdinPipe()
	must(r.t, err)
	must(r.t, cmd.Start())
	p := &Process{cmd, make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome
		close(p.done)
	}()
	r.t.Cleanup(func() {
		_ = cmd.Process.Kill() // fails if it has ended
		<-p.done
	})
	return p
}

// Ended reports whether the process is over.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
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
	cmd := exec.Command(r.Binary, append([]string{"worker", "--id", id, "--die-with-stdin"}, flags...)...)
	cmd.Env = []string{"DATABASE_URL=" + databaseURL, "NATS_URL=" + natsURL}
	return r.Start(cmd)
}
