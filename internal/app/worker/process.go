package worker

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Command is `pgjoin worker` for a child process.
func Command(binary, databaseURL, natsURL string, env []string, flags ...string) *exec.Cmd {
	cmd := exec.Command(binary, append([]string{"worker", "--die-with-stdin"}, flags...)...)
	// Unlike arguments, the environment is hidden from other users.
	cmd.Env = slices.Concat(env, []string{"DATABASE_URL=" + databaseURL, "NATS_URL=" + natsURL})
	return cmd
}

// Environ is this process's environment, for a child. With a private NATS it lacks the credentials and TLS settings,
// which are meant for some other server.
func Environ(privateNATS bool) []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool { return privateNATS && strings.HasPrefix(entry, "NATS_") })
}

// Process is a child whose standard input is a pipe, which the system closes however this process ends.
type Process struct {
	Cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// Start starts a child, which is killed when ctx ends.
func Start(ctx context.Context, cmd *exec.Cmd) (*Process, error) {
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start a worker: %w", err)
	}
	p := &Process{Cmd: cmd, done: make(chan struct{})}
	stop := context.AfterFunc(ctx, p.Kill)
	go func() {
		p.err = cmd.Wait()
		stop()
		close(p.done)
	}()
	return p, nil
}

// Wait returns how the process ended.
func (p *Process) Wait() error {
	<-p.done
	return p.err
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

// Kill returns once the process is over.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill() // fails only if the process has already ended
	<-p.done
}
