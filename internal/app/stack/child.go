package stack

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const stopTimeout = time.Minute

// child is a Postgres program that ends when this process does.
type child struct {
	cmd     *exec.Cmd
	logPath string
	// checkpoint asks for a shutdown that needs no recovery afterwards. Throwaway data is not worth the wait.
	checkpoint bool
	done       chan struct{}
	err        error // set before done is closed
}

func startChild(cmd *exec.Cmd, logPath string, checkpoint bool) (*child, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log

	c := &child{cmd: cmd, logPath: logPath, checkpoint: checkpoint, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux signals a child when the thread that started it ends, so that thread must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		untie, err := startTied(cmd)
		started <- err
		if err != nil {
			return
		}
		c.err = cmd.Wait()
		untie()
		close(c.done)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return c, nil
}

func (c *child) stop() error {
	if err := requestShutdown(c.cmd, c.checkpoint); err != nil {
		_ = c.cmd.Process.Kill() // fails only if the process has already ended
	}
	select {
	case <-c.done:
		return nil
	case <-time.After(stopTimeout):
		_ = c.cmd.Process.Kill()
		<-c.done
		return fmt.Errorf("%s did not stop within %s and was killed", filepath.Base(c.cmd.Path), stopTimeout)
	}
}

// failure describes an exit that was not asked for, with the end of the program's output.
func (c *child) failure() error {
	const linesShown = 8
	output, _ := os.ReadFile(c.logPath)
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	tail := strings.Join(lines[max(0, len(lines)-linesShown):], "\n")
	return fmt.Errorf("%s ended with %s:\n%s", c.cmd.Path, c.cmd.ProcessState, tail)
}
