package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

// Process is a child of the test.
type Process struct {
	Cmd            *exec.Cmd
	Stdout, Stderr Capture
	wait           func() error
}

// Start runs a program until the test ends. If it is still running when the test fails, its last output is logged.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, wait: sync.OnceValue(cmd.Wait)}
	cmd.Stdout, cmd.Stderr = &p.Stdout, &p.Stderr
	Must(t, cmd.Start())
	t.Cleanup(func() {
		if p.Kill() == nil && t.Failed() {
			output := p.Output()
			t.Logf("%q printed:\n%s", cmd.Args[1:], output[max(len(output)-6000, 0):])
		}
	})
	return p
}

// Wait returns how the process ended, and kills one that outlasts Patience.
func (p *Process) Wait() error {
	defer time.AfterFunc(Patience, func() { _ = p.Cmd.Process.Kill() }).Stop()
	return p.wait()
}

// Kill gives the process no chance to tidy up, and waits until it is gone. It fails if that was so already.
func (p *Process) Kill() error {
	err := p.Cmd.Process.Kill()
	_ = p.wait() // It reports the kill.
	return err
}

// Output is what the process has printed so far, with standard error last.
func (p *Process) Output() string { return p.Stdout.String() + p.Stderr.String() }

// Megabytes reads a field of a process's status, or gives 0 if the process has gone.
func Megabytes(pid int, field string) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, value, _ := strings.Cut(string(status), field+":")
	var kibibytes int
	_, _ = fmt.Sscan(value, &kibibytes)
	return kibibytes * 1024 / 1e6
}

// Capture is a stream that can be read while a process writes it.
type Capture struct {
	mu   sync.Mutex
	text strings.Builder
}

func (c *Capture) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.Write(b)
}

func (c *Capture) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.String()
}
